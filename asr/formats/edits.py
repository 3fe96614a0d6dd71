"""Carrying a person's correction from a segment's text to its words, or from its words to its text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from asr.core.results import Segment, Word
from asr.formats.lines import one_line
from asr.text.differences import unchanged_pairs
from asr.text.words import is_unspaced, letters_of, split_text


class _Unit(NamedTuple):
    """A word, or one character of a script that has no spaces."""

    word: Word
    origin: int | None  # the index of the original word that it is an unchanged part of


def spelling(words: Sequence[Word]) -> str:
    return "".join(word.word for word in words)


def fit_words_to_text(segment: Segment) -> Segment:
    """Return the segment with words that spell its text. Those that did not change keep their times."""
    if not segment.words or one_line(spelling(segment.words)) == one_line(segment.text):
        return segment
    old = [
        _Unit(part, index)
        for index, word in enumerate(segment.words)
        for part in _spread(list(split_text(word.word)), word.start, word.end, word)
    ]
    if not old:
        return replace(segment, words=())
    texts = list(split_text(segment.text))
    kept = unchanged_pairs(tuple(letters_of(unit.word.word) for unit in old), tuple(map(letters_of, texts)))
    new: list[_Unit] = []
    for (before, text_before), (stop, text_stop) in pairwise([(-1, -1), *kept, (len(old), len(texts))]):
        first, changed_texts = before + 1, texts[text_before + 1 : text_stop]
        if stop - first == len(changed_texts):
            new += map(_respelled, old[first:stop], changed_texts)
        else:
            start, end = _time_span(old, first, stop, segment)
            typed = replace(old[min(first, len(old) - 1)].word, probability=1.0, unsure=False)  # by a person
            new += [_Unit(word, None) for word in _spread(changed_texts, start, end, typed)]
        if stop < len(old):
            new.append(_respelled(old[stop], texts[text_stop]))
    return replace(segment, words=tuple(_join_parts(new)))


def fit_text_to_words(segment: Segment) -> Segment:
    """Return the segment with the text that its words spell. A word that was retyped may have lost its space."""
    kept = pairwise(unchanged_pairs(segment.text, spelling(segment.words)))
    # The places in the words' spelling whose two characters stood side by side in the text too.
    joints = {new for (old_before, new_before), (old, new) in kept if old - old_before == new - new_before == 1}
    words: list[Word] = []
    position = 0
    for word in segment.words:
        before = words[-1].word if words else ""
        words.append(word if position in joints else replace(word, word=with_leading_space(word.word, before)))
        position += len(word.word)
    return replace(segment, text=spelling(words), words=tuple(words))


def with_leading_space(text: str, before: str) -> str:
    """Return `text` with a space in front, if it would otherwise run into `before`."""
    runs_together = before and text[:1].isalnum() and not before[-1].isspace()
    return f" {text}" if runs_together and not is_unspaced(before, text) else text


def even_edges(start: float, end: float, count: int) -> list[float]:
    """Return the times that cut a span into equal parts, with its own two."""
    return [start, *(round(start + (end - start) * index / count, 3) for index in range(1, count)), end]


def _respelled(unit: _Unit, text: str) -> _Unit:
    return unit if text == unit.word.word else _Unit(replace(unit.word, word=text), unit.origin)


def _time_span(old: Sequence[_Unit], first: int, stop: int, segment: Segment) -> tuple[float, float]:
    """Return the seconds that `old[first:stop]` took. For an insertion, that is the gap between its neighbours."""
    if first < stop:
        return old[first].word.start, old[stop - 1].word.end
    end = old[first].word.start if first < len(old) else max(segment.end, old[-1].word.end)
    start = old[first - 1].word.end if first else segment.start
    return min(start, end), end


def _spread(texts: Sequence[str], start: float, end: float, like: Word) -> list[Word]:
    """Make a word of each text, and share the time equally among them."""
    edges = even_edges(start, end, len(texts))
    return [replace(like, word=text, start=edges[index], end=edges[index + 1]) for index, text in enumerate(texts)]


def _join_parts(units: Sequence[_Unit]) -> Iterator[Word]:
    """Yield the words, with the units of each original word put together again."""
    for origin, group in groupby(units, key=lambda unit: unit.origin):
        parts = [unit.word for unit in group]
        if origin is None:
            yield from parts
        else:
            yield replace(parts[0], word=spelling(parts), end=parts[-1].end)
