"""Segments as timed pieces of text that subtitles never split: words, or characters in unspaced scripts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from asr.core.results import Segment, Word
from asr.formats import breaks
from asr.formats.edits import fit_words_to_text
from asr.formats.lines import milliseconds, one_line, without_blanks
from asr.text.words import has_letters, is_inseparable, is_unspaced, split_unspaced

LONG_PAUSE_MS = 1500  # no cue spans one
_MAX_DELAY_MS = 4000  # of an "and" or a "the" that waits across a pause for its next word
_BREATH_MS = 400  # as good a place for a break as a comma


@dataclass(slots=True)
class CuePiece:
    text: str
    start_ms: int
    end_ms: int
    speaker: str
    spaced: bool  # a space comes before it
    starts_word: bool
    starts_segment: bool
    given_cue: Segment | None  # its segment, if that was read from subtitles
    starts_line: bool = False  # it opens with a dialogue's dash
    break_cost: float = breaks.SENTENCE  # of a break before it


class _Character(NamedTuple):
    start_ms: int
    end_ms: int
    speaker: str
    starts_word: bool


def cut_pieces(segments: Iterable[Segment], max_width: int) -> list[CuePiece]:
    """Return the pieces in reading order. Each lasts a millisecond or more.

    A speaker's pieces overlap only where they come from given cues that do.
    """
    pieces: list[CuePiece] = []
    for segment in segments:
        for piece in _split(segment):
            if pieces and piece.starts_segment and not is_unspaced(pieces[-1].text, piece.text):
                piece.spaced = True  # or two words would run together
            if not (pieces and _attach(pieces[-1], piece, max_width)):
                pieces.append(piece)
    _put_times_in_order(pieces)
    for before, piece in pairwise(pieces):
        piece.break_cost = _break_cost(before, piece)
    _delay_stranded_words(pieces)
    return pieces


def may_share_cue(before: CuePiece, piece: CuePiece) -> bool:
    return before.speaker == piece.speaker and before.given_cue is piece.given_cue


def _split(segment: Segment) -> Iterator[CuePiece]:
    characters = list(_time_characters(segment))
    position, cue = 0, segment if segment.is_cue else None
    for run, starts_line in _runs(segment.text):
        spaced = position > 0 or segment.text[0].isspace()
        for text in split_unspaced(run):
            first, last = characters[position], characters[position + len(text) - 1]
            starts_word = spaced or first.starts_word
            times_ms = first.start_ms, last.end_ms
            yield CuePiece(text, *times_ms, first.speaker, spaced, starts_word, position == 0, cue, starts_line)
            position += len(text)
            spaced = starts_line = False


def _runs(text: str) -> Iterator[tuple[str, bool]]:
    """Yield what stands between spaces, and whether it opens a line of dialogue."""
    for line in map(one_line, text.split("\n")):
        for index, run in enumerate(line.split()):
            yield run, index == 0 and breaks.opens_with_dash(run)


def _time_characters(segment: Segment) -> Iterator[_Character]:
    """Spread each word's time over its characters, so that pieces need not match the model's idea of a word."""
    words = fit_words_to_text(segment).words
    timed = bool(words)
    if not timed:
        words = (Word(word=segment.text, start=segment.start, end=segment.end, probability=1.0),)
    for word in words:
        speaker = one_line(word.speaker or segment.speaker)
        start_ms = milliseconds(word.start)
        length_ms = max(0, milliseconds(word.end) - start_ms)
        count = len(without_blanks(word.word))
        for index in range(count):
            from_ms, to_ms = length_ms * index // count, length_ms * (index + 1) // count
            yield _Character(start_ms + from_ms, start_ms + to_ms, speaker, starts_word=index == 0 or not timed)


def _attach(before: CuePiece, piece: CuePiece, max_width: int) -> bool:
    """Make `piece` part of `before` if punctuation ties them together and a line holds both."""
    if not may_share_cue(before, piece) or piece.starts_line:
        return False
    follows_dash = before.starts_line and not has_letters(before.text)
    if not (follows_dash or is_inseparable(before.text, piece.text, piece.spaced)):
        return False
    text = before.text + " " * piece.spaced + piece.text
    if max(breaks.display_width(text), len(text)) > max_width:
        return False
    if piece.start_ms - before.end_ms < (_BREATH_MS if follows_dash else LONG_PAUSE_MS):
        before.end_ms = max(before.end_ms, piece.end_ms)
    elif not has_letters(before.text):  # across a pause, the mark moves to the word
        before.start_ms, before.end_ms = piece.start_ms, piece.end_ms
    before.text = text
    return True


def _put_times_in_order(pieces: list[CuePiece]) -> None:
    latest: dict[tuple[str, int], CuePiece] = {}
    for piece in pieces:
        sequence = piece.speaker, id(piece.given_cue)  # a given cue keeps its times, whatever it overlaps
        if before := latest.get(sequence):
            piece.start_ms = max(piece.start_ms, before.start_ms + 1)
            before.end_ms = min(before.end_ms, piece.start_ms)
        piece.end_ms = max(piece.end_ms, piece.start_ms + 1)
        latest[sequence] = piece


def _delay_stranded_words(pieces: list[CuePiece]) -> None:
    """Move an "and" or a "the" from before a long pause to after it, where its phrase is."""
    for after, piece in pairwise(reversed(pieces)):
        is_stranded = after.break_cost == breaks.STRANDING and may_share_cue(piece, after)
        if is_stranded and LONG_PAUSE_MS <= after.start_ms - piece.end_ms <= _MAX_DELAY_MS:
            length_ms = min(piece.end_ms - piece.start_ms, _BREATH_MS)
            piece.start_ms, piece.end_ms = after.start_ms - length_ms, after.start_ms


def _break_cost(before: CuePiece, piece: CuePiece) -> float:
    if piece.starts_line:
        return breaks.SENTENCE
    cost = breaks.break_cost(before.text, piece.text, piece.spaced)
    if cost == breaks.STRANDING:
        return cost
    if piece.start_ms - before.end_ms >= _BREATH_MS or piece.starts_segment:
        return min(cost, breaks.PHRASE if cost == breaks.AWKWARD else breaks.CLAUSE)
    if not piece.starts_word and cost > breaks.CLAUSE:
        return max(cost, breaks.AWKWARD)
    return cost
