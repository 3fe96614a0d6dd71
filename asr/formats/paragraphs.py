"""Paragraphs: a transcript cut at changes of speaker and at pauses between sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from asr.core.results import Segment
from asr.formats import breaks
from asr.formats.edits import fit_words_to_text, spelling
from asr.formats.lines import one_line, split_between
from asr.text.sentences import ends_sentence

_SILENCE_SECONDS = 4.0  # ends a paragraph even in the middle of a sentence
_PAUSE_SECONDS = 1.5  # ends one after a sentence
_FULL_COLUMNS = 700  # a passage that is longer is cut again, at its longest pause
_SHORTEST_COLUMNS = 200  # of the parts of such a cut


def cut_paragraphs(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Return each paragraph's segments. A segment with word times may be cut in two, after a sentence."""
    sentences = [part for segment in segments if one_line(segment.text) for part in _sentences(segment)]
    return [paragraph for passage in split_between(sentences, _must_part) for paragraph in _divide(passage)]


def _sentences(segment: Segment) -> Iterator[Segment]:
    words = [word for word in fit_words_to_text(segment).words if one_line(word.word)]
    stops = [index for index in range(1, len(words)) if ends_sentence(words[index - 1].word, words[index].word)]
    if not stops:
        yield segment
        return
    for first, stop in zip([0, *stops], [*stops, len(words)], strict=True):
        part = tuple(words[first:stop])
        yield replace(segment, start=part[0].start, end=part[-1].end, text=spelling(part), words=part)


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
