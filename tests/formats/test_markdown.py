import pytest
from markdown_it import MarkdownIt

from asr.core.results import Segment, Transcript, Word
from asr.formats import render


def markdown(*segments):
    return render(Transcript(segments=segments, language=None, duration=0), "md")


def said(start, text, speaker=None, seconds=2):
    return Segment(start=start, end=start + seconds, text=f" {text}", speaker=speaker)


def test_paragraphs_start_at_pauses_and_at_other_speakers():
    segments = [said(0, "One.", "Ada"), said(2.5, "Two.", "Ada"), said(7, "Three.", "Ada"), said(3609, "Yes.", "Bo")]
    assert (
        markdown(*segments)
        == "[00:00:00] **Ada:** One. Two.\n\n[00:00:07] **Ada:** Three.\n\n[01:00:09] **Bo:** Yes.\n"
    )
    assert markdown() == markdown(said(0, "")) == ""


def test_a_sentence_outlasts_a_pause_but_not_a_silence():
    segments = [said(0, "We met Dr."), said(4, "Lee and"), said(8, "then"), said(20, "left.")]
    assert markdown(*segments) == "[00:00:00] We met Dr. Lee and then\n\n[00:00:20] left.\n"


def test_a_pause_inside_a_segment_counts_if_its_words_have_times():
    words = tuple(Word(word=word, start=at, end=at + 1, probability=1) for word, at in [(" Stop.", 0), (" Go.", 4)])
    segment = Segment(start=0, end=5, text=" Stop. Go.", words=words)
    assert markdown(segment) == "[00:00:00] Stop.\n\n[00:00:04] Go.\n"


@pytest.mark.parametrize(
    "sentence",
    ["This sentence has just about fifty letters in it.", "and on it goes with no full stop at any point here"],
)
def test_unbroken_speech_is_cut_at_its_longest_pauses(sentence):
    starts = [3 * index + 0.5 * (index // 9) for index in range(90)]
    paragraphs = markdown(*(said(start, sentence, seconds=3) for start in starts)).split("\n\n")
    assert [paragraph.count(sentence) for paragraph in paragraphs] == [9] * 10


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <https://a.example>",
        "[link](javascript:x) ![image](x) [^1]",
        "*a* **b** _c_ __d__ snake_case `e` ~~f~~ 2 * 3",
        "# one\n\n- two\n===\n    three",
        r"&amp; &#60; R&D C:\* | a | b | \ ",
        "(not a link): x",
    ],
)
def test_text_stays_text(text):
    parser = MarkdownIt("commonmark").enable(["strikethrough", "table"])
    shown = " ".join(text.split())
    for speaker, expected in [
        (None, [f"[00:00:00] {shown}"]),
        (text, ["[00:00:00] ", "<b>", f"{shown}:", "</b>", f" {shown}"]),
    ]:
        opening, inline, _ = parser.parse(markdown(said(0, text, speaker)))
        tags = {"strong_open": "<b>", "strong_close": "</b>"}
        assert opening.type == "paragraph_open"
        assert [each.content if each.type == "text" else tags[each.type] for each in inline.children] == expected
