import random
from itertools import pairwise

import pytest

from asr import OptionError, Segment, SubtitleStyle, Transcript, check_subtitles, render
from tests.formats.test_kept_cues import SRT, conversation, read
from tests.formats.test_subtitles import SPACED_WORDS, cut, lines_of, parse_srt, timed, transcript

HURRIED = " Nobody could ever read all of this so fast."  # 43 characters


def test_a_hurried_cue_takes_the_time_that_its_neighbours_can_spare():
    turns = [timed((" Well.", 0, 2), speaker="A"), timed((HURRIED, 2, 3.7), speaker="B"), timed((" No.", 3.7, 6))]
    before, hurried, after = cut(*turns)
    assert hurried.end_ms - hurried.start_ms == 50 * sum(map(len, hurried.lines))
    assert (hurried.start_ms, hurried.start_ms - before.end_ms, after.start_ms - hurried.end_ms) == (1580, 80, 80)
    assert not check_subtitles(transcript(*turns))
    assert cut(*turns, max_cps=30)[1][:2] == (2000, 3620)


def test_a_quick_word_before_another_speaker_starts_in_the_pause_before_it():
    quick, _ = cut(timed((" Yes.", 5, 5.1), speaker="A"), timed((HURRIED, 5.1, 7), speaker="B"))
    assert quick.end_ms - quick.start_ms == 834


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("frame_rate", [None, 23.976])
def test_cues_keep_two_frames_apart_unless_they_overlap_and_lie_on_frames(seed, frame_rate):
    talk = conversation(random.Random(seed), SPACED_WORDS)
    cues = parse_srt(render(talk, "srt", SubtitleStyle(frame_rate=frame_rate)))
    gaps = [after.start_ms - before.end_ms for before, after in pairwise(cues)]
    assert all(gap >= (83 if frame_rate else 80) or (gap < 0 and talk.segments[0].speaker) for gap in gaps)
    frames = [time * 24 / 1001 for cue in cues for time in cue[:2]]
    assert not frame_rate or all(abs(frame - round(frame)) < 0.013 for frame in frames)


def test_cues_that_break_a_rule_are_listed_by_their_numbers():
    codes = {number: [notice.code for notice in own] for number, own in check_subtitles(read(SRT)).items()}
    assert codes == {1: ["cue_too_close"], 3: ["cue_too_long", "cue_too_wide"], 4: ["cue_too_fast", "cue_too_short"]}


@pytest.mark.parametrize(
    ("preset", "language", "text", "longest_line", "rule"),
    [
        ("netflix", "en", "so on " * 40, 41, "over 20 characters a second"),
        ("netflix", "de", "so da " * 40, 41, "over 17 characters a second"),
        ("netflix", "zh", "好，" * 64, 16, "over 9 characters a second"),
        ("netflix", "ja", "はい、" * 40, 12, "over 4 characters a second"),
        ("bbc", None, "so on " * 40, 35, "under 0.3 s a word"),
    ],
)
def test_presets_have_their_figures_by_language(preset, language, text, longest_line, rule):
    talk = Transcript(segments=(Segment(start=0, end=6, text=text),), language=language, duration=6)
    style = SubtitleStyle(preset=preset)
    assert max(len(line) for cue in parse_srt(render(talk, "srt", style)) for line in cue.lines) == longest_line
    assert check_subtitles(talk, style)[1][0].message == rule
    narrow = render(talk, "srt", SubtitleStyle(preset=preset, max_line_width=10))
    assert max(len(line) for cue in parse_srt(narrow) for line in cue.lines) <= 10


def test_netflix_needs_the_language_of_the_text():
    with pytest.raises(OptionError, match="subtitle_language"):
        render(read(SRT), "srt", SubtitleStyle(preset="netflix"))
    translated = Transcript(segments=(timed((HURRIED, 0, 1)),), language="en", duration=1, translated_into="de")
    assert "17" in check_subtitles(read(render(translated, "json")), SubtitleStyle(preset="netflix"))[1][0].message


@pytest.mark.parametrize("width", range(20, 44, 4))
@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Wir brauchen für das Fest noch Getränke wie z. B. Wasser und Saft für ca. 200 Gäste aus der Stadt"),
        ("de", "Wir treffen uns alle zusammen am 29. Juli bzw. einen Tag später vor dem alten Rathaus"),
        ("es", "Ayer por la tarde vino a vernos la Sra. García con sus dos hijos pequeños y el Dr. Ruiz"),
        ("fr", "Nous avons longtemps attendu Mme. Curie devant la porte de son laboratoire"),
        (None, "Last year they climbed all the way up Mt. Everest with Gen. Lee and his two brothers"),
    ],
)
def test_nothing_breaks_at_an_abbreviations_dot(language, text, width):
    lines = [line for cue in lines_of(text, max_line_width=width, subtitle_language=language) for line in cue]
    assert " ".join(lines) == text and not any(line.endswith(".") for line in lines)


@pytest.mark.parametrize("width", range(14, 30, 3))
@pytest.mark.parametrize(
    "words",
    [
        "我 觉得 我们 应该 坐 早班 火车 去 北京 大学 参观 图书馆 然后 一起 回家 休息",
        "ヨーロッパの 鉄道 関係者と 思われる 人物と 旅行 計画を 立てていた",
        "วัน นี้ อากาศ ดี มาก เรา ไป เดิน เล่น ที่ สวน สาธารณะ กัน เถอะ",
    ],
)
def test_nothing_breaks_inside_a_word_of_a_script_without_spaces(words, width):
    lines = [line for cue in lines_of(words.replace(" ", ""), max_line_width=width) for line in cue]
    borders = {len("".join(words.split()[:count])) for count in range(20)}
    assert len(lines) > 1 and {len("".join(lines[:count])) for count in range(len(lines))} <= borders
