"""Subtitle cues: the cheapest way to cut speech into cues, and each cue into lines, within a style's limits."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate, pairwise

from asr.core.results import Transcript
from asr.formats import breaks
from asr.formats.cue_times import LINGER_SECONDS, time_cues
from asr.formats.lines import label, milliseconds, split_between
from asr.formats.pieces import LONG_PAUSE_MS, Cue, CuePiece, Kept, cut_pieces, may_share_cue, text_of, weigh_breaks
from asr.formats.saved_cuts import keep_cuts
from asr.formats.style import Rules, SubtitleStyle, given_limits, rules_for
from asr.text.words import is_within_unspaced

# Costs, on the scale of `breaks`.
_CUE_COST = 0.5
_FULL_CUE_COST = 3.0  # grows with the square of the width, which evens cues out
_FULL_LINE_COST = 8.0  # the same for lines
_ORPHAN_COST = 4.0  # a scrap of a sentence on its own
_STRADDLE_COST = 2.0  # a sentence ends inside a cue that also holds part of another
_WRAP_WEIGHT = 0.8  # a break between lines disturbs less than one between cues
_LINE_COST = 1000.0  # outweighs the rest, so a cue never has more lines than it needs
_ORPHAN_SHARE = 0.3  # of a line
_HURRY_COST = 1.5  # a cue that cannot be read in its time
_HURRY_COST_PER_SECOND = 4.0  # that it lacks


def cut_cues(transcript: Transcript, style: SubtitleStyle) -> list[Cue]:
    """Return the cues in reading order. Only given cues, and those of different speakers, can overlap."""
    rules = rules_for(transcript, style)
    pieces = cut_pieces(transcript.segments, rules)
    if not style.recut and transcript.cut_with == given_limits(style):
        keep_cuts(pieces, transcript.cuts)
    passages = list(split_between(pieces, _must_part))
    cues: list[Cue] = []
    for passage, following in pairwise([*passages, []]):
        if kept := passage[0].kept:
            cues += _fit_kept_cue(passage, kept, rules)
        else:
            cutter = _CueCutter(passage, rules, following[0].start_ms if following else math.inf)
            cues += [Cue(part[0].start_ms, part[-1].end_ms, _wrap(part, rules)) for part in cutter.cut()]
    time_cues(sorted(cues, key=lambda cue: cue.start_ms), rules, transcript.duration)
    return cues


def _must_part(before: CuePiece, piece: CuePiece) -> bool:
    is_long_pause = piece.start_ms - before.end_ms >= LONG_PAUSE_MS
    return not may_share_cue(before, piece) or (is_long_pause and not piece.kept)


def _wrap(pieces: list[CuePiece], rules: Rules) -> list[list[CuePiece]]:
    """Return a cue's lines. They depend on its own words alone, so that no correction elsewhere changes them."""
    weigh_breaks(pieces, rules.language)
    return _CueCutter(pieces, rules).wrap()


def _fit_kept_cue(pieces: list[CuePiece], kept: Kept, rules: Rules) -> list[Cue]:
    """Return the cue with the lines that it was given, or else with new ones, or else in parts that share its time."""
    if kept.look:
        as_given = Cue(kept.start_ms, kept.end_ms, list(split_between(pieces, lambda _, each: each.starts_line)), kept)
        if not rules.rewraps_given_cues or _fits(as_given, rules):
            return [as_given]
        for before, piece in pairwise(pieces):  # any other line may be another speaker's, or in another language
            goes_on = piece.text[0].islower() or is_within_unspaced(before.text, piece.text)
            piece.starts_line &= not goes_on or before.speaker != piece.speaker
    weigh_breaks(pieces, rules.language)
    cutter = _CueCutter(pieces, rules)
    parts = [pieces] if cutter.is_one_cue else cutter.cut()
    edges = [kept.start_ms, *(part[0].start_ms for part in parts[1:]), kept.end_ms]
    if not all(start < end for start, end in pairwise(edges)):  # its words lie outside its time
        lengths = list(accumulate((len(text_of(part)) for part in parts), initial=0))
        edges = [kept.start_ms + (kept.end_ms - kept.start_ms) * length // lengths[-1] for length in lengths]
    gap_ms = milliseconds(rules.gap_seconds)
    ends = [*(max(end - gap_ms, (start + end) // 2) for start, end in pairwise(edges[:-1])), kept.end_ms]
    is_part = len(parts) > 1
    return [Cue(edges[index], ends[index], _wrap(part, rules), kept, is_part) for index, part in enumerate(parts)]


def _fits(cue: Cue, rules: Rules) -> bool:
    has_room = len(cue.lines) <= rules.max_line_count and cue.size[1] <= (rules.max_words_per_line or cue.size[1])
    return has_room and max(map(breaks.display_width, cue.shown_lines)) <= rules.max_line_width


class _CueCutter:
    """One speaker's pieces between long pauses. `first` and `stop` are indices, as in `pieces[first:stop]`."""

    def __init__(self, pieces: list[CuePiece], rules: Rules, next_start_ms: float = math.inf) -> None:
        self.pieces = pieces
        self.rules, self.gap_seconds = rules, rules.gap_seconds
        # A kept cue's length is somebody's choice.
        self.max_cue_ms = pieces[-1].end_ms if pieces[0].kept else milliseconds(rules.max_cue_seconds)
        self.label_width = breaks.display_width(label(pieces[0].speaker))
        self.break_costs = [breaks.SENTENCE, *(piece.break_cost for piece in pieces[1:]), breaks.SENTENCE]
        self.ends_ms = [piece.end_ms for piece in pieces]
        self.starts_ms = [
            *(piece.start_ms for piece in pieces),
            next_start_ms if next_start_ms >= self.ends_ms[-1] else math.inf,
        ]
        self.line_stops = [*(index for index, piece in enumerate(pieces) if piece.starts_line), len(pieces)]
        # Running totals, so that any stretch is measured in one step.
        self.columns = [0, *accumulate(piece.spaced + breaks.display_width(piece.text) for piece in pieces)]
        self.words = [0, *accumulate(int(piece.starts_word) for piece in pieces)]
        self.sentences = [0, *accumulate(int(cost == breaks.SENTENCE) for cost in self.break_costs)]

    @property
    def is_one_cue(self) -> bool:
        return self._cue_reach(0) >= len(self.pieces)

    def cut(self) -> list[list[CuePiece]]:
        return _cheapest_cuts(self.pieces, self._cue_reach, self._cue_cost)

    def wrap(self) -> list[list[CuePiece]]:
        def reach(first: int) -> int:
            return self._line_reach(first, 0 if first else self.label_width)

        def cost(first: int, stop: int) -> float:
            share = ((0 if first else self.label_width) + self._width(first, stop)) / self.rules.max_line_width
            return _LINE_COST + _FULL_LINE_COST * share**2 + self._cut_cost(first, stop)

        return _cheapest_cuts(self.pieces, reach, cost)

    def _width(self, first: int, stop: int) -> int:
        return self.columns[stop] - self.columns[first] - self.pieces[first].spaced

    def _line_reach(self, first: int, indent: int) -> int:
        """Return the furthest stop of a line. A piece too wide for any line gets one to itself."""
        last_column = self.columns[first] + self.pieces[first].spaced + self.rules.max_line_width - indent
        stop = max(first + 1, bisect_right(self.columns, last_column) - 1)
        return min(stop, self.line_stops[bisect_right(self.line_stops, first)])

    def _cue_reach(self, first: int) -> int:
        """Return the furthest stop of a cue within the limits on lines, words and time."""
        stop = self._line_reach(first, self.label_width)
        for _ in range(self.rules.max_line_count - 1):
            if stop < len(self.pieces):
                stop = self._line_reach(stop, 0)
        if self.rules.max_words_per_line is not None:
            stop = min(stop, bisect_right(self.words, self.words[first + 1] + self.rules.max_words_per_line - 1) - 1)
        stop = min(stop, bisect_right(self.ends_ms, self.pieces[first].start_ms + self.max_cue_ms))
        return max(first + 1, stop)

    def _cue_cost(self, first: int, stop: int) -> float:
        share = (self.label_width + self._width(first, stop)) / (self.rules.max_line_width * self.rules.max_line_count)
        cost = _CUE_COST + _FULL_CUE_COST * share**2 + self._cut_cost(first, stop)
        if self.sentences[stop] > self.sentences[first + 1] and not self._is_whole_sentences(first, stop):
            cost += _STRADDLE_COST
        return cost + _WRAP_WEIGHT * self._wrap_cost(first, stop) + self._hurry_cost(first, stop)

    def _hurry_cost(self, first: int, stop: int) -> float:
        size = self.label_width + self._width(first, stop), self.words[stop] - self.words[first]
        needed = max(self.rules.min_cue_seconds, self.rules.reading_seconds(*size))
        until = min(self.starts_ms[stop] / 1000 - self.gap_seconds, self.ends_ms[stop - 1] / 1000 + LINGER_SECONDS)
        lack = needed - (until - self.pieces[first].start_ms / 1000)
        return _HURRY_COST + _HURRY_COST_PER_SECOND * lack if lack > 0 else 0.0

    def _wrap_cost(self, first: int, stop: int) -> float:
        """Return how much worse than a comma the first line's best break is. A full cue may have only bad ones."""
        latest = self._line_reach(first, self.label_width)
        if stop <= latest:
            return 0.0
        columns_below = (self.rules.max_line_count - 1) * self.rules.max_line_width
        earliest = bisect_left(self.columns, self.columns[stop] - columns_below, first + 1, latest)
        return max(0.0, min(self.break_costs[earliest : latest + 1]) - breaks.CLAUSE)

    def _cut_cost(self, first: int, stop: int) -> float:
        is_scrap = stop - first == 1 or self._width(first, stop) < _ORPHAN_SHARE * self.rules.max_line_width
        is_orphan = is_scrap and not self._is_whole_sentences(first, stop)
        return self.break_costs[stop] + _ORPHAN_COST * is_orphan

    def _is_whole_sentences(self, first: int, stop: int) -> bool:
        return self.break_costs[first] == self.break_costs[stop] == breaks.SENTENCE


def _cheapest_cuts(
    pieces: list[CuePiece], reach: Callable[[int], int], cost: Callable[[int, int], float]
) -> list[list[CuePiece]]:
    """Cut the pieces into stretches at the least total cost.

    A stretch stops at `reach(first)` or sooner, which keeps the time linear in the length.
    """
    end, cuts = len(pieces), [0]
    best = {end: (0.0, end)}  # from each index on: the least cost, and where its first stretch stops
    for first in reversed(range(end)):
        stops = range(first + 1, min(reach(first), end) + 1)
        best[first] = min((cost(first, stop) + best[stop][0], stop) for stop in stops)
    while cuts[-1] < end:
        cuts.append(best[cuts[-1]][1])
    return [pieces[first:stop] for first, stop in pairwise(cuts)]
