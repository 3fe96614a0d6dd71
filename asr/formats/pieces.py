"""Segments as timed pieces of text that subtitles never split: words, or characters in unspaced scripts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from asr.core.results import CueLook, Segment, Word
from asr.formats import breaks
from asr.formats.edits import fit_words_to_text
from asr.formats.lines import label, milliseconds, one_line, split_between, without_blanks
from asr.formats.markup import HARD_SPACE, Mark, marks_for
from asr.formats.style import Rules
from asr.text.words import has_letters, is_inseparable, is_unspaced, is_within_unspaced, split_unspaced

LONG_PAUSE_MS = 1500  # no cue spans one
_MAX_DELAY_MS = 4000  # of an "and" or a "the" that waits across a pause for its next word
_BREATH_MS = 400  # as good a place for a break as a comma


@dataclass(frozen=True, eq=False)
class Kept:
    """A cue that is there already: it was read from subtitles, or saved with the transcript."""

    start_ms: int
    end_ms: int
    is_timed: bool  # its times are final, so no rule moves them
    look: CueLook | None = None


@dataclass(slots=True)
class CuePiece:
    text: str
    start_ms: int
    end_ms: int
    speaker: str
    spaced: bool  # a space comes before it
    starts_word: bool
    starts_segment: bool
    is_typed: bool  # by a person, and not heard by a model
    kept: Kept | None
    marks: list[Mark]  # for each character but the spaces, if it was read from subtitles
    starts_line: bool  # whatever the limits
    break_cost: float = breaks.SENTENCE  # of a break before it
    speech_ms: tuple[int, int] = (0, 0)  # its start and end, before any delay


@dataclass
class Cue:
    start_ms: int
    end_ms: int
    lines: list[list[CuePiece]]
    kept: Kept | None = None
    is_part: bool = False  # of a kept cue that did not fit

    @property
    def pieces(self) -> list[CuePiece]:
        return [piece for line in self.lines for piece in line]

    @property
    def look(self) -> CueLook | None:
        return self.kept.look if self.kept else None

    @property
    def shown_lines(self) -> list[str]:
        """Its lines as a viewer of SRT sees them, with the speakers' labels."""
        lines, speaker = [], ""
        for line in self.lines:
            lines.append(label(line[0].speaker) * (line[0].speaker != speaker) + text_of(line))
            speaker = line[0].speaker
        return lines

    @property
    def size(self) -> tuple[int, int]:
        """Its columns and its words."""
        return sum(map(breaks.display_width, self.shown_lines)), sum(piece.starts_word for piece in self.pieces)


class _Character(NamedTuple):
    start_ms: int
    end_ms: int
    speaker: str
    starts_word: bool
    is_typed: bool


def text_of(pieces: Sequence[CuePiece]) -> str:
    return "".join(" " * piece.spaced + piece.text for piece in pieces).lstrip()


def cut_pieces(segments: Sequence[Segment], rules: Rules) -> list[CuePiece]:
    """Return the pieces in reading order. Each lasts a millisecond or more.

    A speaker's pieces overlap only where they come from given cues that do.
    """
    pieces: list[CuePiece] = []
    for of_one_cue in split_between(segments, lambda before, after: not after.look or after.look != before.look):
        for piece in _split(of_one_cue, rules):
            if pieces and piece.starts_segment and not is_unspaced(pieces[-1].text, piece.text):
                piece.spaced = True  # or two words would run together
            if not (pieces and _attach(pieces[-1], piece, rules.max_line_width)):
                pieces.append(piece)
    _put_times_in_order(pieces)
    for piece in pieces:
        piece.speech_ms = piece.start_ms, piece.end_ms
    weigh_breaks(pieces, rules.language)
    _delay_stranded_words(pieces)
    return pieces


def may_share_cue(before: CuePiece, piece: CuePiece) -> bool:
    return before.kept is piece.kept and (before.speaker == piece.speaker or piece.kept is not None)


def _split(segments: Sequence[Segment], rules: Rules) -> Iterator[CuePiece]:
    """Yield the pieces of one segment, or of the speakers' segments that were one cue."""
    first, kept = segments[0], None
    if first.is_cue and not rules.recut:
        is_timed = not (first.words or rules.retimes_given_cues)
        kept = Kept(milliseconds(first.start), milliseconds(max(each.end for each in segments)), is_timed, first.look)
    speakers = {one_line(segment.speaker) for segment in segments}
    marks = marks_for(first.look, " ".join(each.text for each in segments), speakers) if first.look else []
    for segment in segments:
        characters, position = list(_time_characters(segment)), 0
        for run, opens_dialogue in _runs(segment.text):
            spaced = position > 0 or segment.text[0].isspace()
            for text in split_unspaced(run):
                stop = position + len(text)
                head, tail, own = characters[position], characters[stop - 1], marks[position:stop]
                is_new_line = bool(kept and (not position or (own and own[0].space == "\n")))
                yield CuePiece(
                    text,
                    head.start_ms,
                    tail.end_ms,
                    head.speaker,
                    spaced,
                    starts_word=spaced or head.starts_word,
                    starts_segment=not position,
                    starts_line=opens_dialogue or is_new_line,
                    is_typed=head.is_typed,
                    kept=kept,
                    marks=own,
                )
                position, spaced, opens_dialogue = stop, False, False
        marks = marks[position:]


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
            starts_word = index == 0 or not timed
            yield _Character(
                start_ms + from_ms, start_ms + to_ms, speaker, starts_word, timed and word.probability == 1
            )


def _attach(before: CuePiece, piece: CuePiece, max_width: int) -> bool:
    """Make `piece` part of `before` if punctuation ties them together and a line holds both."""
    if not may_share_cue(before, piece) or piece.starts_line or before.speaker != piece.speaker:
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
    before.text, before.marks = text, before.marks + piece.marks
    return True


def _put_times_in_order(pieces: list[CuePiece]) -> None:
    latest: dict[tuple[str, int], CuePiece] = {}
    for piece in pieces:
        sequence = piece.speaker, id(piece.kept)  # a given cue keeps its times, whatever it overlaps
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


def weigh_breaks(pieces: Sequence[CuePiece], language: str | None) -> None:
    """Give each piece but the first the cost of a break before it."""
    for before, piece in pairwise(pieces):
        piece.break_cost = _break_cost(before, piece, language)
    for run in split_between(pieces, lambda before, piece: piece.spaced or piece.starts_line or piece.starts_segment):
        if len(run) == 1:
            continue
        starts = breaks.word_starts("".join(piece.text for piece in run))
        offsets = accumulate(len(piece.text) for piece in run)
        for (before, piece), offset in zip(pairwise(run), offsets, strict=False):
            if offset not in starts and is_within_unspaced(before.text, piece.text):
                piece.break_cost = breaks.TEARING
            elif offset + 1 in starts and piece.break_cost == breaks.CHARACTER:  # it may be a suffix, as in 图书馆
                piece.break_cost = breaks.AWKWARD


def _break_cost(before: CuePiece, piece: CuePiece, language: str | None) -> float:
    if piece.starts_line:
        return breaks.SENTENCE
    if piece.marks and piece.marks[0].space == HARD_SPACE:
        return breaks.TEARING
    cost = breaks.break_cost(before.text, piece.text, piece.spaced, language)
    if cost >= breaks.STRANDING:
        return cost
    if piece.start_ms - before.end_ms >= _BREATH_MS or piece.starts_segment:
        return min(cost, breaks.PHRASE if cost == breaks.AWKWARD else breaks.CLAUSE)
    if not piece.starts_word and cost > breaks.CLAUSE:
        return max(cost, breaks.AWKWARD)
    return cost
