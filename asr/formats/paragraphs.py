"""Cutting a transcript into paragraphs, at changes of speaker and at pauses, and into sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from asr.core.results import Segment
from asr.formats import breaks
from asr.formats.edits import fit_words_to_text, spelling, with_leading_space
from asr.formats.lines import clock, one_line, sentences, split_between
from asr.text.sentences import ends_sentence

_SILENCE_SECONDS = 4.0  # ends a paragraph even in the middle of a sentence
_PAUSE_SECONDS = 1.5  # ends one after a sentence
_FULL_COLUMNS = 700  # a passage that is longer is cut again, at its longest pause
_SHORTEST_COLUMNS = 200  # of the parts of such a cut
_LONGEST_SENTENCE_SECONDS = 30.0  # what speech models are trained on


def cut_paragraphs(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Return each paragraph's segments. A segment with word times may be cut in two, after a sentence."""
    return [paragraph for passage in _passages(segments) for paragraph in _divide(passage)]


def cut_sentences(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Return each sentence's segments, cut as for paragraphs. One that runs on is ended at the end of a segment."""
    found: list[list[Segment]] = []
    for passage in _passages(segments):
        found.append(passage[:1])
        for before, part in pairwise(passage):
            if ends_sentence(before.text, part.text) or part.end - found[-1][0].start > _LONGEST_SENTENCE_SECONDS:
                found.append([])
            found[-1].append(part)
    return found


def text_of(segments: Sequence[Segment]) -> str:
    """Return a paragraph's or a sentence's text, on one line."""
    texts = [segments[0].text]
    for segment in segments[1:]:
        texts.append(with_leading_space(segment.text, texts[-1]))
    return one_line("".join(texts))


def time_of(paragraph: Sequence[Segment]) -> str:
    return clock(max(0, int(paragraph[0].start)))


def _passages(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    parts = [part for segment in segments if one_line(segment.text) for part in _by_sentence(segment)]
    return split_between(parts, _must_part)


def _by_sentence(segment: Segment) -> list[Segment]:
    parts = sentences([word for word in fit_words_to_text(segment).words if one_line(word.word)])
    if len(parts) < 2:
        return [segment]
    first, *rest = (
        replace(segment, start=own[0].start, end=own[-1].end, text=spelling(own), words=tuple(own)) for own in parts
    )
    return [first, *(replace(part, starts_paragraph=None) for part in rest)]


def _must_part(before: Segment, after: Segment) -> bool:
    if after.starts_paragraph is not None:
        return after.starts_paragraph or before.speaker != after.speaker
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
            if columns >= _SHORTEST_COLUMNS and passage[stop].starts_paragraph is not False:
                stops.append(stop)
        if not stops:
            break
        best = max(reversed(stops), key=lambda stop: _merit(passage[stop - 1], passage[stop]))
        yield passage[first:best]
        first, columns_left = best, columns_left - sum(widths[first:best])
    yield passage[first:]


def _merit(before: Segment, after: Segment) -> tuple[bool, float]:
    return ends_sentence(before.text, after.text), round(after.start - before.end, 2)
