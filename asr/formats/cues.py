"""Subtitle cues: the cheapest way to cut speech into cues, and each cue into lines, within a style's limits."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from asr.core.results import Transcript
from asr.formats import breaks
from asr.formats.lines import label, milliseconds, split_between
from asr.formats.pieces import LONG_PAUSE_MS, CuePiece, cut_pieces, may_share_cue
from asr.formats.style import SubtitleStyle

# Costs, on the scale of `breaks`.
_CUE_COST = 0.5
_FULL_CUE_COST = 3.0  # grows with the square of the width, which evens cues out
_FULL_LINE_COST = 8.0  # the same for lines
_ORPHAN_COST = 4.0  # a scrap of a sentence on its own
_STRADDLE_COST = 2.0  # a sentence ends inside a cue that also holds part of another
_WRAP_WEIGHT = 0.8  # a break between lines disturbs less than one between cues
_LINE_COST = 1000.0  # outweighs the rest, so a cue never has more lines than it needs
_ORPHAN_SHARE = 0.3  # of a line

_MIN_CUE_MS = 1000
_READING_MS_PER_COLUMN = 60
_MAX_LINGER_MS = 1000  # after the cue's last word


@dataclass
class Cue:
    start_ms: int
    end_ms: int
    speaker: str
    lines: list[list[CuePiece]]


def cut_cues(transcript: Transcript, style: SubtitleStyle) -> list[Cue]:
    """Return the cues by their start. Only given cues, and those of different speakers, can overlap."""
    pieces = cut_pieces(transcript.segments, style.max_line_width)
    cues = [cue for passage in split_between(pieces, _must_part) for cue in _CueCutter(passage, style).cues()]
    cues.sort(key=lambda cue: cue.start_ms)
    _leave_time_to_read(cues, milliseconds(transcript.duration), milliseconds(style.max_cue_seconds))
    return cues


def _must_part(before: CuePiece, piece: CuePiece) -> bool:
    is_long_pause = piece.start_ms - before.end_ms >= LONG_PAUSE_MS
    return not may_share_cue(before, piece) or (is_long_pause and not piece.given_cue)


def _has_given_times(piece: CuePiece) -> bool:
    """Whether its only times are its cue's. Those are a person's choice, so no limit on time applies."""
    return piece.given_cue is not None and not piece.given_cue.words


class _CueCutter:
    """One speaker's pieces between long pauses. `first` and `stop` are indices, as in `pieces[first:stop]`."""

    def __init__(self, pieces: list[CuePiece], style: SubtitleStyle) -> None:
        self.pieces = pieces
        self.style = style
        self.max_cue_ms = pieces[-1].end_ms if _has_given_times(pieces[0]) else milliseconds(style.max_cue_seconds)
        self.label_width = breaks.display_width(label(pieces[0].speaker))
        self.break_costs = [breaks.SENTENCE, *(piece.break_cost for piece in pieces[1:]), breaks.SENTENCE]
        self.ends_ms = [piece.end_ms for piece in pieces]
        self.line_stops = [*(index for index, piece in enumerate(pieces) if piece.starts_line), len(pieces)]
        # Running totals, so that any stretch is measured in one step.
        self.columns = [0, *accumulate(piece.spaced + breaks.display_width(piece.text) for piece in pieces)]
        self.words = [0, *accumulate(int(piece.starts_word) for piece in pieces)]
        self.sentences = [0, *accumulate(int(cost == breaks.SENTENCE) for cost in self.break_costs)]

    def cues(self) -> Iterator[Cue]:
        count = len(self.pieces)
        stays_whole = self.pieces[0].given_cue and self._cue_reach(0) >= count
        for first, stop in [(0, count)] if stays_whole else _cheapest_cuts(0, count, self._cue_reach, self._cue_cost):
            start_ms = self.pieces[first].start_ms
            end_ms = min(self.ends_ms[stop - 1], start_ms + self.max_cue_ms)  # one piece alone may last longer
            yield Cue(start_ms, end_ms, self.pieces[first].speaker, self._lines(first, stop))

    def _lines(self, cue_first: int, cue_stop: int) -> list[list[CuePiece]]:
        def indent(first: int) -> int:
            return self.label_width if first == cue_first else 0

        def reach(first: int) -> int:
            return self._line_reach(first, indent(first))

        def cost(first: int, stop: int) -> float:
            share = (indent(first) + self._width(first, stop)) / self.style.max_line_width
            return _LINE_COST + _FULL_LINE_COST * share**2 + self._cut_cost(first, stop)

        return [self.pieces[first:stop] for first, stop in _cheapest_cuts(cue_first, cue_stop, reach, cost)]

    def _width(self, first: int, stop: int) -> int:
        return self.columns[stop] - self.columns[first] - self.pieces[first].spaced

    def _line_reach(self, first: int, indent: int) -> int:
        """Return the furthest stop of a line. A piece too wide for any line gets one to itself."""
        last_column = self.columns[first] + self.pieces[first].spaced + self.style.max_line_width - indent
        stop = max(first + 1, bisect_right(self.columns, last_column) - 1)
        return min(stop, self.line_stops[bisect_right(self.line_stops, first)])

    def _cue_reach(self, first: int) -> int:
        """Return the furthest stop of a cue within the limits on lines, words and time."""
        stop = self._line_reach(first, self.label_width)
        for _ in range(self.style.max_line_count - 1):
            if stop < len(self.pieces):
                stop = self._line_reach(stop, 0)
        if self.style.max_words_per_line is not None:
            stop = min(stop, bisect_right(self.words, self.words[first + 1] + self.style.max_words_per_line - 1) - 1)
        stop = min(stop, bisect_right(self.ends_ms, self.pieces[first].start_ms + self.max_cue_ms))
        return max(first + 1, stop)

    def _cue_cost(self, first: int, stop: int) -> float:
        share = (self.label_width + self._width(first, stop)) / (self.style.max_line_width * self.style.max_line_count)
        cost = _CUE_COST + _FULL_CUE_COST * share**2 + self._cut_cost(first, stop)
        if self.sentences[stop] > self.sentences[first + 1] and not self._is_whole_sentences(first, stop):
            cost += _STRADDLE_COST
        return cost + _WRAP_WEIGHT * self._wrap_cost(first, stop)

    def _wrap_cost(self, first: int, stop: int) -> float:
        """Return how much worse than a comma the first line's best break is. A full cue may have only bad ones."""
        latest = self._line_reach(first, self.label_width)
        if stop <= latest:
            return 0.0
        columns_below = (self.style.max_line_count - 1) * self.style.max_line_width
        earliest = bisect_left(self.columns, self.columns[stop] - columns_below, first + 1, latest)
        return max(0.0, min(self.break_costs[earliest : latest + 1]) - breaks.CLAUSE)

    def _cut_cost(self, first: int, stop: int) -> float:
        is_scrap = stop - first == 1 or self._width(first, stop) < _ORPHAN_SHARE * self.style.max_line_width
        is_orphan = is_scrap and not self._is_whole_sentences(first, stop)
        return self.break_costs[stop] + _ORPHAN_COST * is_orphan

    def _is_whole_sentences(self, first: int, stop: int) -> bool:
        return self.break_costs[first] == self.break_costs[stop] == breaks.SENTENCE


def _cheapest_cuts(
    begin: int, end: int, reach: Callable[[int], int], cost: Callable[[int, int], float]
) -> Iterator[tuple[int, int]]:
    """Cover `range(begin, end)` with (first, stop) stretches at the least total cost.

    A stretch stops at `reach(first)` or sooner, which keeps the time linear in the length.
    """
    best = {end: (0.0, end)}  # from each index on: the least cost, and where its first stretch stops
    for first in reversed(range(begin, end)):
        stops = range(first + 1, min(reach(first), end) + 1)
        best[first] = min((cost(first, stop) + best[stop][0], stop) for stop in stops)
    while begin < end:
        stop = best[begin][1]
        yield begin, stop
        begin = stop


def _leave_time_to_read(cues: list[Cue], duration_ms: int, max_cue_ms: int) -> None:
    """Lengthen hurried cues, but not into the next cue, far into a pause or past the recording's end."""
    starts_ms = [*(cue.start_ms for cue in cues), math.inf]
    for cue in cues:
        if _has_given_times(cue.lines[0][0]):
            continue
        columns = sum(piece.spaced + breaks.display_width(piece.text) for line in cue.lines for piece in line)
        wanted_ms = min(max(_MIN_CUE_MS, columns * _READING_MS_PER_COLUMN), max_cue_ms)
        room_ms = min(starts_ms[bisect_left(starts_ms, cue.end_ms)], cue.end_ms + _MAX_LINGER_MS, duration_ms)
        cue.end_ms = max(cue.end_ms, int(min(cue.start_ms + wanted_ms, room_ms)))
