"""Correcting a saved JSON transcript in a text editor."""

import cProfile
import json
import re
from dataclasses import replace

import pytest

from asr import InputError, Segment, Transcript, Word, read_transcript, render

WORDS = [(" Well", 0.0, 0.5), (" Jon", 1.0, 1.5), (" came", 5.0, 5.5), (" home.", 5.5, 6.0)]


def timed(words, speaker=None):
    words = tuple(Word(word=word, start=start, end=end, probability=0.5, speaker=speaker) for word, start, end in words)
    text = "".join(word.word for word in words)
    return Segment(start=words[0].start, end=words[-1].end, text=text, words=words, speaker=speaker)


TALK = Transcript(segments=(timed(WORDS), timed([(" Bye.", 7.0, 8.0)], "left")), language="en", duration=9)


@pytest.fixture
def edit(tmp_path):
    def edit(*, top=None, text=None, word=None, change=None, checksums=True, talk=TALK):
        document = json.loads(render(talk, "json"))
        first = document["segments"][0]
        for part, key, value in ((document, "text", top), (first, "text", text)):
            part[key] = value or part[key]
        if word:
            first["words"][1]["word"] = word
        if change:
            change(document["segments"])
        for part in () if checksums else (document, *document["segments"]):
            del part["text_checksum"]
        (tmp_path / "talk.json").write_text(json.dumps(document))
        return read_transcript(tmp_path / "talk.json")

    return edit


def times(transcript):
    return [(word.word, word.start, word.end) for word in transcript.segments[0].words]


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize(
    "words",
    [
        [(" Well,", 0.0, 0.5), *WORDS[1:]],
        [WORDS[0], (" John", 1.0, 1.5), *WORDS[2:]],
        [WORDS[0], (" Mr", 1.0, 1.25), (" John", 1.25, 1.5), *WORDS[2:]],
        [WORDS[0], (" then", 0.5, 1.0), *WORDS[1:]],
        WORDS[1:],
    ],
)
def test_unchanged_words_keep_their_times(edit, words, checksums):
    text = "".join(word for word, _, _ in words)
    assert times(edit(text=text, checksums=checksums)) == words
    in_python = replace(TALK, segments=(replace(TALK.segments[0], text=text),))
    assert "00:00:05,000 --> 00:00:06,000\ncame home." in render(in_python, "srt")


def spoken(texts):
    return replace(TALK, segments=(timed([(f" {text}", at, at + 1) for at, text in enumerate(texts)]),))


@pytest.mark.parametrize("refrain", [["la"], ["row", "your", "boat"]])
@pytest.mark.parametrize("every", [2, 7, 500])
def test_words_of_a_long_and_repetitive_segment_keep_their_times(edit, refrain, every):
    texts = refrain * (3000 // len(refrain))
    edited = ["oh" if at % every == 1 else text for at, text in enumerate(texts)]
    assert times(edit(talk=spoken(texts), text=" " + " ".join(edited))) == times(spoken(edited))


def test_the_work_of_an_edit_is_linear(edit):
    def calls(count):
        texts = [f"w{at % 120}" for at in range(count)]
        talk, edited = spoken(texts), ["oh" if at % 50 == 1 else text for at, text in enumerate(texts)]
        with cProfile.Profile() as profile:
            transcript = edit(talk=talk, text=" " + " ".join(edited))
        assert times(transcript) == times(spoken(edited))
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(4000) < 4.2 * calls(1000)


def test_words_keep_their_times_around_long_cuts_and_additions(edit):
    texts = [f"w{at}" for at in range(9000)]
    edited = ["new", *texts[1:2000], *texts[5000:7000], *["added"] * 3000, *texts[7000:-1]]
    found = times(edit(talk=spoken(texts), text=" " + " ".join(edited)))
    kept = [(word, start) for word, start, _ in found if word.startswith(" w")]
    assert len(found) == len(edited) and kept == [(word, int(word[2:])) for word, _ in kept]


def test_words_that_were_joined_stay_so_when_another_is_retyped(edit):
    talk = replace(TALK, segments=(timed([(" Voilà", 0, 1), (" ancor", 1, 2), (" l'", 2, 3), ("homme", 3, 4)]),))
    assert edit(talk=talk, word="encore").text == "Voilà encore l'homme"


def test_a_space_alone_is_a_correction(edit):
    saved = json.loads(render(edit(text=" Well Jon camehome."), "json"))
    assert saved["segments"][0]["words"][2:] == [{"word": " camehome.", "start": 5.0, "end": 6.0, "probability": 1.0}]


def test_chinese_words_keep_their_times(edit):
    talk = replace(TALK, segments=(timed([("明天", 0.0, 1.0), ("火车", 4.0, 5.0)]),))
    assert times(edit(talk=talk, text="明天，火车")) == [("明天", 0.0, 1.0), ("，", 1.0, 4.0), ("火车", 4.0, 5.0)]


@pytest.mark.parametrize(
    "edits",
    [
        {"word": " John"},
        {"word": "John"},
        {"word": " John", "text": " Well John came home."},
        {"word": " John", "top": "Well John came home. Bye."},
        {"text": "Well John came home.", "top": "Well John came home. Bye."},
    ],
)
def test_a_correction_is_used_wherever_it_was_made(edit, edits):
    transcript = edit(**edits)
    assert (transcript.text, times(transcript)[1]) == ("Well John came home. Bye.", (" John", 1.0, 1.5))


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"top": "Well John came home. Bye."}, "the top text has 'Well John came home. Bye.' where the segments have"),
        ({"top": "Well John came home. Bye.", "checksums": False}, "the top text has 'Well John"),
        ({"word": " Joan", "text": " Well John came home."}, "segments[0].text has 'Well John came home.' where its"),
        ({"word": " Joan", "checksums": False}, "where its words have 'Well Joan came home.'"),
    ],
)
def test_a_disagreement_is_named(edit, edits, message):
    with pytest.raises(InputError, match=re.escape(message)):
        edit(**edits)


def test_with_neither_words_nor_checksums_the_segments_are_used_and_the_user_is_told(edit, caplog):
    talk = replace(TALK, segments=(Segment(start=0, end=1, text=" Jon."),))
    assert edit(talk=talk, text=" John.", checksums=False).text == "John."
    assert "the top text has 'Jon.' where the segments have 'John.'" in caplog.text


def test_a_segment_may_be_deleted_retyped_or_given_another_speaker(edit):
    assert edit(change=lambda segments: segments.pop(0)).text == "Bye."
    transcript = edit(change=lambda segments: segments[1].update(text="Goodbye.", speaker="Ann"))
    assert transcript.text.endswith("home. Goodbye.") and "Ann: Goodbye." in render(transcript, "srt")


def test_each_text_and_each_word_has_a_line():
    lines = [line.strip() for line in render(TALK, "json").splitlines()]
    assert '"text": " Well Jon came home.",' in lines
    assert '{"word": " Jon", "start": 1.0, "end": 1.5, "probability": 0.5},' in lines
