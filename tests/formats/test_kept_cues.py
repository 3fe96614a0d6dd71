"""Cues are somebody's work: those that were read keep their look, and a correction changes no other cue."""

import json
import random
import re
from dataclasses import replace

import pytest

from asr import OptionError, SubtitleStyle, parse_transcript, rename_speakers, render, retime
from tests.formats.test_subtitles import SPACED_WORDS, UNSPACED_WORDS, parse_srt, timed, transcript

SRT = """1
00:00:01,000 --> 00:00:03,000 X1:40 X2:600 Y1:20 Y2:50
{\\an8}<i>We met at the café,
and it’s still there.</i>

2
00:00:03,000 --> 00:00:05,250
- ANN: <font color="#ffff00">Which year</font>, <b>th</b>en\u00a0?
- BOB: Guess.

3
00:00:06,000 --> 00:00:16,000
I think that we should take the early train
我觉得我们应该坐早班火车

4
00:00:16,500 --> 00:00:17,000
[BOB]: Thank you
Muchas gracias

"""
VTT = """WEBVTT - An interview
Kind: captions

STYLE
::cue(.loud) { color: yellow }

opening
00:00:01.000 --> 00:00:03.500 align:start line:0
<v.loud Ada>We met at the <i>café</i>,
and it’s &lt;still&gt; there.</v>

00:00:04.000 --> 00:00:05.250
<v Bo><c.yellow>Which year</c> was <ruby>that<rt>this</rt></ruby>?

"""


def read(text):
    return parse_transcript(text.encode())


def corrected(talk, old, new, style=None):
    """Replace a text everywhere in the saved JSON's segments, as the page and a text editor can."""
    document = json.loads(render(talk, "json", style or SubtitleStyle()))
    del document["text"]
    for segment in document["segments"]:
        segment["text"] = segment["text"].replace(old, new)
    return read(json.dumps(document))


@pytest.mark.parametrize(("format", "text"), [("srt", SRT), ("vtt", VTT)], ids=["srt", "vtt"])
def test_subtitles_are_written_as_they_came_also_by_way_of_json(format, text):
    assert render(read(text), format) == render(read(render(read(text), "json")), format) == text


def test_fonts_and_places_carry_over_to_another_format():
    assert "00:00:03.000 line:0\n<i>We met at the café,</i>\n<i>and it’s still there.</i>\n" in (
        vtt := render(read(SRT), "vtt")
    )
    assert "<v ANN><c.yellow>Which year</c>, <b>th</b>en\u00a0?\n<v BOB>Guess.\n" in vtt
    first, second = (cue.lines for cue in parse_srt(render(read(VTT), "srt")))
    assert first[0] == r"{\an7}Ada: We met at the <i>café</i>,"
    assert second == ['Bo: <font color="#ffff00">Which year</font> was that?']


@pytest.mark.parametrize(
    ("old", "new", "old_markup", "new_markup"),
    [
        ("We met", "They met", "<i>We", "<i>They"),
        ("We met", "So, yes, We met", "<i>We", "<i>So, yes, We"),
        ("We met", "met", "<i>We ", "<i>"),
        ("still there.", "still there. Yes.", "there.</i>", "there. Yes.</i>"),
        (" there.", "", " there.</i>", "</i>"),
        (" and it", " but it", "\nand", "\nbut"),
        (" and it", " it", "\nand ", "\n"),
        ("Which", "What a long and wonderful", "Which", "What a long and wonderful"),
        ("Guess", "Well", "Guess", "Well"),
    ],
)
def test_tags_lines_and_labels_stay_through_a_correction(old, new, old_markup, new_markup):
    assert render(corrected(read(SRT), old, new), "srt") == SRT.replace(old_markup, new_markup)


def test_limits_that_are_given_change_only_the_cues_that_break_them():
    *_, first, second, last = cues = parse_srt(render(read(SRT), "srt", SubtitleStyle(max_line_width=42)))
    assert [*cues[:2], last] == [*parse_srt(SRT)[:2], parse_srt(SRT)[3]]
    assert (first.start_ms, second.start_ms - first.end_ms, second.end_ms) == (6000, 80, 16000)
    assert [*first.lines, *second.lines][-1] == "我觉得我们应该坐早班火车"
    halves = parse_srt(render(read(SRT), "srt", SubtitleStyle(max_line_count=1, max_line_width=30)))[:2]
    assert [cue.lines for cue in halves] == [
        [r"{\an8}<i>We met at the café,</i>"],
        [r"{\an8}<i>and it’s still there.</i>"],
    ]


def test_rules_on_time_apply_to_given_cues_only_when_asked_for():
    cues = parse_srt(render(read(SRT), "srt", SubtitleStyle(min_gap_frames=2)))
    assert cues[1].start_ms - cues[0].end_ms == 80 and cues[3].end_ms - cues[3].start_ms > 800


def test_recut_keeps_the_italics_and_not_the_cues():
    talk = read("1\n00:00:01,000 --> 00:00:02,000\nIt was <i>the</i>\n\n2\n00:00:02,000 --> 00:00:03,000\nbest day.\n")
    assert parse_srt(render(talk, "srt", SubtitleStyle(recut=True))) == [(1000, 3000, ["It was <i>the</i> best day."])]


def test_an_offset_and_a_drift_are_mended():
    moved = render(retime(read(SRT), shift=-0.5, frame_rate_from=25, frame_rate=23.976), "srt")
    assert re.sub(r"\d\d,\d{3}", "", moved) == re.sub(r"\d\d,\d{3}", "", SRT)
    assert parse_srt(moved)[2][:2] == (5756, 16183)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"shift": -4}, "before the start"), ({"shift": float("nan")}, "shift"), ({"frame_rate_from": 25}, "needs")],
)
def test_retiming_that_would_lose_a_cue_or_is_unclear_is_refused(arguments, cause):
    with pytest.raises(OptionError, match=cause):
        retime(read(SRT), **arguments)


def conversation(generator, vocabulary):
    """Quick and slow speech with pauses, by one person or by two who may overlap."""
    segments = []
    for speaker in generator.choice([[None], ["A", "B"]]):
        clock = generator.random()
        for _ in range(4):
            words = []
            for word in generator.choices(vocabulary, k=generator.choice([1, 5, 20])):
                start = round(clock + generator.choices([0, 0.5, 2], [20, 2, 1])[0], 3)
                words.append((word, start, clock := round(start + generator.choice([0.05, 0.15, 0.3, 0.6]), 3)))
            segments.append(timed(*words, speaker=speaker))
    heard = [replace(each, words=tuple(replace(word, probability=0.9) for word in each.words)) for each in segments]
    return transcript(*sorted(heard, key=lambda segment: segment.start))


def correct_one_word(document, generator, vocabulary):
    segment = generator.choice(document["segments"])
    words = [word["word"] for word in segment["words"]]
    index, other = generator.randrange(len(words)), generator.choice(vocabulary)
    old = words[index]
    longer = old + "s" * 30 * old.isascii()
    words[index] = generator.choice([other, "", old + other, other + old, old + ".", old.upper(), longer])
    where = generator.choice(["text", "words", "both"])
    if where != "words" or not "".join(words):
        segment["text"] = "".join(words)
    if where != "text":
        segment["words"][index]["word"] = words[index]
    del document["text"]


@pytest.mark.parametrize("seed", range(30))
def test_any_one_word_correction_leaves_every_other_cue_as_it_was(seed):
    generator = random.Random(seed)
    vocabulary = UNSPACED_WORDS if seed % 5 == 0 else SPACED_WORDS
    style = SubtitleStyle(**generator.choice([{}, {"max_line_width": 24}, {"preset": "bbc", "frame_rate": 23.976}]))
    talk = conversation(generator, vocabulary)
    saved, before = render(talk, "json", style), parse_srt(render(talk, "srt", style))
    assert parse_srt(render(read(saved), "srt", style)) == before
    for _ in range(10):
        correct_one_word(document := json.loads(saved), generator, vocabulary)
        after = parse_srt(render(edited := read(json.dumps(document)), "srt", style))
        changed, new = [cue for cue in before if cue not in after], [cue for cue in after if cue not in before]
        assert len(changed) <= 1
        assert all(changed[0].start_ms <= cue.start_ms < cue.end_ms <= changed[0].end_ms for cue in new)
        assert parse_srt(render(read(render(edited, "json", style)), "srt", style)) == after


SENTENCES = transcript(
    timed((" We", 0, 1), (" met", 1, 2), (" there.", 2, 4)), timed((" Then", 4, 5), (" we", 5, 6), (" left.", 6, 8))
)


def test_a_word_that_is_added_between_two_cues_joins_its_own_sentence():
    for old, new, texts in [
        ("there.", "there today.", ["We met there today.", "Then we left."]),
        ("Then", "And then", ["We met there.", "And then we left."]),
    ]:
        assert [cue.lines[0] for cue in parse_srt(render(corrected(SENTENCES, old, new), "srt"))] == texts


def test_saved_cuts_give_way_to_other_limits_and_to_other_times():
    saved = read(render(SENTENCES, "json"))
    assert len(parse_srt(render(saved, "srt", SubtitleStyle(max_words_per_line=1)))) == 6
    later = transcript(*(timed(*((w.word, w.start + 2.5, w.end + 2.5) for w in s.words)) for s in SENTENCES.segments))
    assert render(replace(saved, segments=later.segments), "srt") == render(later, "srt")
    assert render(retime(saved, shift=2.5), "srt") == render(later, "srt")


@pytest.mark.parametrize("names", [{"A": "C", "B": "D"}, {"A": "D"}])
def test_renaming_speakers_moves_no_cue(names):
    talks = (conversation(random.Random(seed), SPACED_WORDS) for seed in range(6))
    for saved in (read(render(talk, "json")) for talk in talks if talk.segments[0].speaker):
        before, after = (parse_srt(render(each, "srt")) for each in (saved, rename_speakers(saved, names)))
        assert [cue[:2] for cue in after] == [cue[:2] for cue in before]
