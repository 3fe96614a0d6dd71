"""Markdown: a transcript cut at changes of speaker and at pauses, into paragraphs with their time and speaker."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from asr.core.results import Segment, Transcript
from asr.formats import breaks
from asr.formats.edits import fit_words_to_text, spelling, with_leading_space
from asr.formats.lines import clock, one_line, sentences, split_between
from asr.text.sentences import ends_sentence

# Every line starts with its time, so only markup that works inside a line matters. On GitHub a $ may end a formula.
_MARKUP = re.compile(r"[\\`*\[\]<>~|]|\$(?!\d)|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")
# Many sites render Markdown with HTML allowed, and not all of them know the backslash before these.
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_ESCAPE = re.compile(r"\\([\\`*\[\]~|$_])|&(?:lt|gt|amp);")

_SILENCE_SECONDS = 4.0  # ends a paragraph even in the middle of a sentence
_PAUSE_SECONDS = 1.5  # ends one after a sentence
_FULL_COLUMNS = 700  # a passage that is longer is cut again, at its longest pause
_SHORTEST_COLUMNS = 200  # of the parts of such a cut


def to_md(transcript: Transcript) -> str:
    blocks = []
    for paragraph in cut_paragraphs(transcript.segments):
        texts = [paragraph[0].text]
        for segment in paragraph[1:]:
            texts.append(with_leading_space(segment.text, texts[-1]))
        speaker = _escape(paragraph[0].speaker)
        label = f"**{speaker}:** " if speaker else ""
        blocks.append(f"[{clock(max(0, int(paragraph[0].start)))}] {label}{_escape(''.join(texts))}\n")
    return "\n".join(blocks)


def unescape(text: str) -> str:
    """Undo the escapes that `to_md` writes."""
    return _ESCAPE.sub(lambda escape: escape[1] or html.unescape(escape[0]), text)


def _escape(text: str | None) -> str:
    return _MARKUP.sub(lambda mark: _ENTITIES.get(mark[0], f"\\{mark[0]}"), one_line(text))


def cut_paragraphs(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Return each paragraph's segments. A segment with word times may be cut in two, after a sentence."""
    parts = [part for segment in segments if one_line(segment.text) for part in _by_sentence(segment)]
    return [paragraph for passage in split_between(parts, _must_part) for paragraph in _divide(passage)]


def _by_sentence(segment: Segment) -> list[Segment]:
    parts = sentences([word for word in fit_words_to_text(segment).words if one_line(word.word)])
    if len(parts) < 2:
        return [segment]
    return [
        replace(segment, start=own[0].start, end=own[-1].end, text=spelling(own), words=tuple(own)) for own in parts
    ]


def _must_part(before: Segment, after: Segment) -> bool:
    longest_seconds = _PAUSE_SECONDS if ends_sentence(before.text, after.text) else _SILENCE_SECONDS
    return before.speaker != after.speaker or after.start - before.end >= longest_seconds


def _divide(passage: list[Segment]) -> Iterator[list[Segment]]:
    """Cut a long passage into paragraphs that can be read, each ending at the best pause within reach."""
    widths = [breaks.display_width(one_line(sentence.text)) + 1 for sentence in passage]
    first, columns_left = 0, sum(widths)
    while columns_left > _FULL_COLUMNS:
        stops: list[int] = []
        columns = 0
        for stop in range(first + 1, len(passage)):
            columns += widths[stop - 1]
            if (stops and columns > _FULL_COLUMNS) or columns_left - columns < _SHORTEST_COLUMNS:
                break
            if columns >= _SHORTEST_COLUMNS:
                stops.append(stop)
        if not stops:
            break
        best = max(reversed(stops), key=lambda stop: _merit(passage[stop - 1], passage[stop]))
        yield passage[first:best]
        first, columns_left = best, columns_left - sum(widths[first:best])
    yield passage[first:]


def _merit(before: Segment, after: Segment) -> tuple[bool, float]:
    return ends_sentence(before.text, after.text), round(after.start - before.end, 2)
