"""Giving each word to a speaker, and cutting segments where the speaker changes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from asr.core.results import Turn
from asr.diarization.clustering import viterbi
from asr.diarization.segmentation import runs_of
from asr.pipeline.segments import Draft
from asr.pipeline.words import TokenWord

# Word times err by a tenth of a second or two, so a change of speaker must earn its place, in seconds of overlap.
# It comes easily after a sentence or a pause.
CHANGE_SECONDS = dict.fromkeys(".?!…。？！", 0.01) | dict.fromkeys(",;:—，、；", 0.06)
MID_PHRASE_CHANGE_SECONDS = 0.6
PAUSE_SECONDS = 0.5  # after which a change costs least
LONGEST_WORD_SECONDS = 0.6  # a longer word has been stretched back over a pause, or over the speaker before
DISTANCE_WEIGHT = 0.05  # a word in nobody's turn goes to the nearest


class SpeakerTimeline:
    """One channel's turns. `default` speaks if there are none."""

    def __init__(self, turns: Sequence[Turn], default: str | None) -> None:
        self.turns = turns
        self._default = default
        self._speakers = list(dict.fromkeys(turn.speaker for turn in turns))
        self._bounds = [np.array([(t.start, t.end) for t in turns if t.speaker == each]).T for each in self._speakers]

    def split(self, draft: Draft) -> Iterator[tuple[Draft, str | None]]:
        """Yield the draft in parts, each with its one speaker."""
        if not self.turns:
            yield draft, self._default
            return
        times = _word_times(draft)  # [words, 2]
        starts, ends = np.maximum(times[:, 0], times[:, 1] - LONGEST_WORD_SECONDS), times[:, 1]
        scores = np.array([_overlaps(starts, ends, bounds) for bounds in self._bounds]).T  # [words, speakers]
        labels = viterbi(scores, list(map(_change_seconds, draft.words, starts[1:] - ends[:-1])))
        for first, stop in runs_of(labels):
            start, end = float(times[first, 0]), float(times[stop - 1, 1])
            yield replace(draft, words=draft.words[first:stop], start=start, end=end), self._speakers[labels[first]]


def _change_seconds(word: TokenWord, pause_seconds: float) -> float:
    """Return what a change of speaker costs after a word and a pause."""
    with_no_pause = CHANGE_SECONDS.get(word.text.rstrip("\"'”’»)")[-1:], MID_PHRASE_CHANGE_SECONDS)
    return float(np.interp(pause_seconds, (0, PAUSE_SECONDS), (with_no_pause, CHANGE_SECONDS["."])))


def _word_times(draft: Draft) -> np.ndarray:
    """Return each word's start and end. Words that were not aligned share the draft's time by their length."""
    if all(word.times for word in draft.words):
        return np.array([word.times for word in draft.words])
    lengths = np.cumsum([0, *(len(word.text.encode()) for word in draft.words)])
    edges = np.interp(lengths, (0, lengths[-1]), (draft.start, draft.end))
    return np.stack([edges[:-1], edges[1:]], axis=1)


def _overlaps(starts: np.ndarray, ends: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the seconds that each word shares with one speaker's turns, [2, turns], or else a little below 0."""
    first, stop = np.searchsorted(bounds[0], [starts.min(), ends.max()])
    turn_starts, turn_ends = bounds[:, max(0, first - 1) : stop + 1]
    shared = np.minimum(ends[:, None], turn_ends) - np.maximum(starts[:, None], turn_starts)  # [words, turns]
    return shared.clip(min=0).sum(1) + DISTANCE_WEIGHT * shared.max(1).clip(max=0)
