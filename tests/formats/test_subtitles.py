import html
import random
import re
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import pytest
from wcwidth import wcswidth

from asr.core.errors import OptionError
from asr.core.results import Segment, Transcript, Word
from asr.formats import SubtitleStyle, cues, render


class Cue(NamedTuple):
    start_ms: int
    end_ms: int
    lines: list[str]


def parse_srt(srt):
    parsed = []
    for number, block in enumerate(srt.split("\n\n")[:-1], start=1):
        counter, timing, *lines = block.split("\n")
        assert counter == str(number)
        clocks = re.findall(r"(\d\d):([0-5]\d):([0-5]\d),(\d{3})", timing)
        start_ms, end_ms = [((int(h) * 60 + int(m)) * 60 + int(s)) * 1000 + int(ms) for h, m, s, ms in clocks]
        parsed.append(Cue(start_ms, end_ms, lines))
    return parsed


def transcript(*segments):
    return Transcript(segments=segments, language=None, duration=max(segment.end for segment in segments) + 5)


def timed(*words, speaker=None):
    words = tuple(Word(word=word, start=start, end=end, probability=1.0) for word, start, end in words)
    text = "".join(word.word for word in words)
    return Segment(start=words[0].start, end=words[-1].end, text=text, words=words, speaker=speaker)


def cut(*segments, **style):
    return parse_srt(render(transcript(*segments), "srt", SubtitleStyle(**style)))


def lines_of(text, seconds=6, **style):
    return [cue.lines for cue in cut(Segment(start=0, end=seconds, text=text), **style)]


def test_the_layout_of_both_formats():
    talk = transcript(Segment(start=3599.9996, end=3602.25, text=" Good morning.", speaker="agent"))
    assert render(talk, "srt") == "1\n01:00:00,000 --> 01:00:02,250\nagent: Good morning.\n\n"
    assert render(talk, "vtt") == "WEBVTT\n\n01:00:00.000 --> 01:00:02.250\n<v agent>Good morning.\n\n"


def test_cues_end_with_sentences():
    first, second = "The train had already left when we reached the platform.", "Nobody knew when the next would come."
    assert [" ".join(lines) for lines in lines_of(f"{first} {second}")] == [first, second]


@pytest.mark.parametrize(
    "lines",
    [
        ["When the rain stopped,", "we walked down to the old harbour."],
        ["Seven tired sailors slowly", "rowed eleven heavy boats home."],
        ["We took the late train home", "because the roads were closed."],
        ["Yesterday we all met", "Dr. Watson outside his house."],
    ],
)
def test_lines_are_balanced_and_break_at_phrases(lines):
    assert lines_of(" ".join(lines), seconds=3) == [lines]


@pytest.mark.parametrize(
    "lines",
    [
        ["他说：“明天早上我们一起去公园。”", "可是那天下了一整天的雨。"],
        ["駅の近くにある新しいレストランで", "友達と晩ご飯を食べました。"],
    ],
)
def test_chinese_and_japanese_break_at_phrases(lines):
    assert [line for cue in lines_of("".join(lines)) for line in cue] == lines


@pytest.mark.parametrize("width", range(24, 60, 3))
@pytest.mark.parametrize("line_count", [1, 2])
def test_nothing_ends_with_a_word_that_needs_the_next(width, line_count):
    text = (
        "the keeper of the lighthouse and the pilot of a small boat walked to the end of the pier and the wind "
        "took their hats and the map of the bay or a part of it but the rest of the crew went to their bunks"
    )
    words = [(f" {word}", 0.35 * index, 0.35 * (index + 1)) for index, word in enumerate(text.split())]
    for segments in ([timed(*words)], [timed(*words[:7]), timed(*words[7:])]):
        lines = [line for cue in cut(*segments, max_line_width=width, max_line_count=line_count) for line in cue.lines]
        assert " ".join(lines) == text
        assert not {line.split()[-1] for line in lines} & {"the", "a", "and", "or", "but", "of", "to", "their"}


def test_a_word_that_needs_the_next_waits_for_it_across_a_pause():
    said = timed(
        (" We", 0, 0.5), (" left", 0.5, 1), (" and", 1, 1.2), (" the", 1.2, 1.4), (" rain", 4, 4.5), (" came.", 4.5, 5)
    )
    assert cut(said) == [Cue(0, 1000, ["We left"]), Cue(3600, 5000, ["and the rain came."])]


def test_a_cue_is_not_filled_at_the_price_of_a_broken_word():
    text = "ヨーロッパの鉄道関係者と思われる人物と旅行計画を立てていたことに注目が集まりました。"
    lines = [line for cue in lines_of(text) for line in cue]
    assert all(line[-1] in "とにをが。" for line in lines)


def test_a_word_too_wide_for_a_line_stays_whole():
    assert lines_of("an extraordinarily big one", max_line_width=8, max_line_count=1) == [
        ["an"], ["extraordinarily"], ["big one"]
    ]  # fmt: skip


def test_thai_is_wrapped_without_losing_its_marks():
    text = "วันนี้อากาศดีมากเราไปเดินเล่นที่สวนกันเถอะ" * 3
    lines = [line for cue in lines_of(text, max_line_width=11) for line in cue]
    assert "".join(lines) == text
    assert all(wcswidth(line) <= 11 and line[0].isalpha() and line[-1] not in "เไ" for line in lines)


def test_no_cue_spans_a_pause():
    before, after = cut(timed((" I", 0, 0.2), (" think", 0.2, 1.1), (" so.", 6, 7)))
    assert (before, after) == (Cue(0, 1100, ["I think"]), Cue(6000, 7000, ["so."]))


def test_punctuation_after_a_pause_stays_with_its_word():
    assert cut(timed(("好", 0, 1), ("。", 5, 5.1), ("走", 5.1, 6.1))) == [
        Cue(0, 1000, ["好。"]),
        Cue(5100, 6100, ["走"]),
    ]


def test_short_cues_take_time_from_a_pause_and_from_a_neighbour():
    turns = [timed((" Yes.", start, start + 0.2), speaker=name) for start, name in [(0, "a"), (0.5, "b"), (4, "a")]]
    srt = render(replace(transcript(*turns), duration=4.5), "srt")
    assert [cue[:2] for cue in parse_srt(srt)] == [(0, 586), (666, 1500), (3666, 4500)]


def test_edited_text_wins_over_its_old_words():
    edited = replace(timed((" Say", 0, 1), (" so.", 1, 2)), text=" Sayso works.")
    assert cut(edited) == [Cue(0, 2000, ["Sayso works."])]


def test_segments_without_a_leading_space_do_not_run_together():
    assert cut(timed(("one", 0, 1)), timed(("two", 1, 2)))[0].lines == ["one two"]
    assert cut(timed(("你", 0, 1)), timed(("好", 1, 2)))[0].lines == ["你好"]


def test_words_are_highlighted_in_turn():
    assert cut(timed((" Go", 0, 0.5), (" 东京", 0.7, 1.5)), highlight_words=True) == [
        Cue(0, 500, ["<u>Go</u> 东京"]), Cue(500, 700, ["Go 东京"]), Cue(700, 1500, ["Go <u>东京</u>"])
    ]  # fmt: skip


def test_highlighting_needs_word_times():
    with pytest.raises(OptionError, match="word timestamps"):
        lines_of("Hello.", highlight_words=True)


@pytest.mark.parametrize("text", ["<unk> &amp; <i>x</i>", "a --> b ---> c --", "one\n\n2\r\n", r"{\an8} C:\New"])
def test_text_stays_text(text):
    talk = transcript(Segment(start=0, end=2, text=text, speaker=text))
    style = SubtitleStyle(max_line_width=100)
    shown = " ".join(text.split())

    [cue] = parse_srt(render(talk, "srt", style))
    [line] = cue.lines
    assert not re.search(r"</?\w|-->|&\w+;|\{\\|\\N", line)
    assert line.replace("\u2060", "") == f"{shown}: {shown}"

    _, _, _, line = render(talk, "vtt", style).strip().split("\n")
    assert "-->" not in line
    assert [html.unescape(part) for part in re.fullmatch("<v ([^<>]+?) ?>([^<>]+)", line).groups()] == [shown, shown]


@pytest.mark.parametrize(
    ("option", "value"),
    [("max_line_width", 0), ("max_line_count", 1.5), ("max_cue_seconds", float("nan")), ("max_words_per_line", -1)],
)
def test_a_style_out_of_range_is_refused(option, value):
    with pytest.raises(OptionError, match=rf"{option} must be .* from \S+ to \d+") as refusal:
        SubtitleStyle(**{option: value})
    assert refusal.value.option == option


SPACED_WORDS = [" a", " the", " and", " river", " yesterday", " stop.", " well,", " ¿qué?", " 안녕", " हिन्दी"]
UNSPACED_WORDS = ["今天", "天气", "好。", "「東京」", "ニュース", "です、", "ちょっと", "了！"]


def random_transcript(generator, vocabulary, speakers, segment_count=12):
    """Speech with pauses, drawn-out and instant words, segments without word times, and people talking at once."""
    segments = []
    for speaker in speakers:
        clock = 0.0
        for _ in range(segment_count):
            words = []
            for word in generator.choices(vocabulary, k=generator.randint(1, 20)):
                start = clock + generator.choices([0, 0.5, 4], [30, 3, 1])[0]
                clock = start + generator.choices([0, 0.1, 0.4, 9], [3, 10, 20, 1])[0]
                words.append((word, start, clock))
            segment = timed(*words, speaker=speaker)
            segments.append(segment if generator.random() < 0.8 else replace(segment, words=()))
    return transcript(*sorted(segments, key=lambda segment: segment.start))


@pytest.mark.parametrize("seed", range(60))
def test_the_limits_hold(seed):
    generator = random.Random(seed)
    vocabulary = generator.choice([SPACED_WORDS, UNSPACED_WORDS, SPACED_WORDS + UNSPACED_WORDS])
    speakers = generator.choice([[None], ["A", "B"]])
    style = SubtitleStyle(
        max_line_width=generator.randint(16, 50),
        max_line_count=generator.randint(1, 3),
        max_cue_seconds=generator.choice([0.5, 3, 7]),
        max_words_per_line=generator.choice([None, None, 1, 4]),
    )
    talk = random_transcript(generator, vocabulary, speakers)
    plain = parse_srt(render(talk, "srt", style))
    highlighted = parse_srt(render(talk, "srt", replace(style, highlight_words=True)))

    for shown in plain, highlighted:
        assert all(before.start_ms <= after.start_ms for before, after in pairwise(shown))
        assert all(0 < cue.end_ms - cue.start_ms <= style.max_cue_seconds * 1000 for cue in shown)
        assert all(1 <= len(cue.lines) <= style.max_line_count for cue in shown)
    for line in (line for cue in plain for line in cue.lines):
        assert wcswidth(line) <= style.max_line_width
        assert line[0] not in " 。、！」ーュょっ" and line[-1] not in " 「¿"
    for speaker in speakers:
        label = f"{speaker}: " if speaker else ""
        own = [cue for cue in plain if cue.lines[0].startswith(label)]
        assert all(before.end_ms <= after.start_ms for before, after in pairwise(own))
        cue_words = [" ".join(cue.lines).removeprefix(label).split() for cue in own]
        written = [word for words in cue_words for word in words]
        said = "".join(segment.text for segment in talk.segments if segment.speaker == speaker).split()
        assert "".join(written) == "".join(said)
        if vocabulary == SPACED_WORDS:
            assert written == said
            assert max(map(len, cue_words)) <= (style.max_words_per_line or 1000)


def test_work_grows_linearly_with_unbroken_speech(monkeypatch):
    weighed = []
    cue_cost = cues._CueCutter._cue_cost
    monkeypatch.setattr(cues._CueCutter, "_cue_cost", lambda *arguments: weighed.append(1) or cue_cost(*arguments))
    lines_of(" word" * 300, seconds=100)
    short = len(weighed)
    lines_of(" word" * 3000, seconds=1000)
    assert len(weighed) - short < 11 * short


@pytest.mark.parametrize("text", ["Zoom היא תוכנה טובה.", "iPhone هاتف جيد جدا!"])
def test_right_to_left_lines_are_marked(text):
    talk = transcript(Segment(start=0, end=3, text=text, speaker="Dana"), Segment(start=5, end=6, text=" Okay."))
    assert [cue.lines for cue in parse_srt(render(talk, "srt"))] == [[f"\u202bDana: {text}\u202c"], ["Okay."]]
    assert f"<v Dana>\u202b{text}\u202c\n" in render(talk, "vtt")
    [lines] = lines_of(text, max_line_width=12)
    assert [(line[0], line[-1]) for line in lines] == [("\u202b", "\u202c")] * 2


def test_one_hebrew_word_does_not_turn_an_english_line():
    assert lines_of("He said שלום and left.") == [["He said שלום and left."]]
