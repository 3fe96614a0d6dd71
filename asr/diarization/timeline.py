"""Labelled pieces and overlaps, joined into speakers' turns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.diarization.clustering import Piece, Voice
from asr.diarization.segmentation import FRAME_SECONDS, first_sample, runs_of

BRIDGED_FRAMES = round(0.4 / FRAME_SECONDS)  # a shorter pause does not end a turn


class Diarization(NamedTuple):
    """Speakers are numbered from 0, in the order in which they first speak."""

    turns: list[tuple[float, float, int]]  # start, end and speaker, in order of start
    voices: list[Voice]


def speaker_turns(counts: np.ndarray, pieces: Sequence[Piece], labels: np.ndarray, start: float) -> Diarization:
    """Return the turns on the clock of a recording that was read from `start`."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels.tolist()))}
    by_speaker: list[list[Piece]] = [[] for _ in numbers]
    for piece, label in zip(pieces, labels.tolist(), strict=True):
        by_speaker[numbers[label]].append(piece)
    alone = [np.array([(piece.first, piece.stop) for piece in own]) for own in by_speaker]

    stretches = [own.tolist() for own in alone]
    for first, stop in runs_of(counts):
        if counts[first] == 2:  # an overlap goes to the two who speak nearest
            for speaker in np.argsort([_distance(first, stop, own) for own in alone])[:2]:
                stretches[speaker].append([first, stop])

    def on_clock(frame: int) -> float:
        return round(start + first_sample(frame) / SAMPLE_RATE, 3)

    turns = [
        (on_clock(first), on_clock(stop), speaker)
        for speaker, own in enumerate(stretches)
        for first, stop in _bridged(sorted(own), counts)
    ]
    return Diarization(sorted(turns), [Voice.of(own) for own in by_speaker])


def _distance(first: int, stop: int, others: np.ndarray) -> int:
    """Return the frames from a stretch to the nearest of some others, which are [stretches, 2] and in order."""
    after = int(np.searchsorted(others[:, 0], first))
    return min([*(others[after : after + 1, 0] - stop), *(first - others[max(0, after - 1) : after, 1])])


def _bridged(stretches: list[list[int]], counts: np.ndarray) -> list[list[int]]:
    """Join one speaker's stretches across short pauses in which nobody else speaks."""
    joined = stretches[:1]
    for first, stop in stretches[1:]:
        pause = counts[joined[-1][1] : first]
        if len(pause) < BRIDGED_FRAMES and not pause.any():
            joined[-1][1] = stop
        else:
            joined.append([first, stop])
    return joined
