import json
from dataclasses import replace

import pytest

from asr.core.errors import OptionError
from asr.core.results import Segment, Transcript, Turn, Word
from asr.formats import parse_transcript, rename_speakers, render


def segment(start, end, text, speaker):
    word = Word(word=text, start=start, end=end, probability=1.0, speaker=speaker)
    return Segment(start=start, end=end, text=text, speaker=speaker, words=(word,))


MEETING = Transcript(
    segments=(segment(0.5, 2.0, " Ready?", "A"), segment(2.0, 2.5, " Yes.", "B")),
    turns=(Turn(0.4, 2.2, "A"), Turn(1.9, 2.6, "B")),
    language="en",
    duration=3.0,
)


def test_rttm_holds_the_turns_with_their_overlap():
    assert render(rename_speakers(MEETING, {"B": "Mr Lee"}), "rttm", name="team call") == (
        "SPEAKER team_call 1 0.400 1.800 <NA> <NA> A <NA> <NA>\n"
        "SPEAKER team_call 1 1.900 0.700 <NA> <NA> Mr_Lee <NA> <NA>\n"
    )


def test_without_turns_rttm_holds_the_segments():
    rows = [line.split() for line in render(replace(MEETING, turns=()), "rttm").splitlines()]
    assert [(row[3], row[4], row[7]) for row in rows] == [("0.500", "1.500", "A"), ("2.000", "0.500", "B")]


def test_rttm_of_speech_needs_speakers():
    assert render(replace(MEETING, segments=(), turns=()), "rttm") == ""
    with pytest.raises(OptionError, match="rttm needs speakers"):
        render(replace(MEETING, segments=(segment(0, 1, " Hi.", None),), turns=()), "rttm")


def test_json_holds_turns_only_if_there_are_some():
    assert parse_transcript(render(MEETING, "json").encode()) == MEETING
    assert "turns" not in json.loads(render(replace(MEETING, turns=()), "json"))


def test_names_can_be_swapped_in_segments_words_and_turns():
    swapped = rename_speakers(MEETING, {"A": "B", "B": "A"})
    for parts in (swapped.segments, [each.words[0] for each in swapped.segments], swapped.turns):
        assert [part.speaker for part in parts] == ["B", "A"]


@pytest.mark.parametrize(
    ("names", "cause"), [({"C": "Cy"}, "no speaker 'C': its speakers are A, B"), ({"A": " "}, "empty")]
)
def test_a_wrong_renaming_is_refused(names, cause):
    with pytest.raises(OptionError, match=cause):
        rename_speakers(MEETING, names)
