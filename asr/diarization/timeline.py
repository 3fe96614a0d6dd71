"""Speakers' turns, from pieces and overlaps, and their labels: a known voice's name, a channel's, or a letter."""

import itertools
import string
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.diarization.clustering import Piece, Voice
from asr.diarization.segmentation import FRAME_SECONDS, first_sample, runs_of

BRIDGED_FRAMES = round(0.4 / FRAME_SECONDS)  # a shorter pause does not end a turn

# Above the clustering's threshold: a wrong name is worse than a letter.
SAME_AS_KNOWN = 0.45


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


def label_speakers(
    channels: Sequence[Diarization], channel_names: Sequence[str], known: Mapping[str, Voice]
) -> list[list[str]]:
    """Return the labels of each channel's speakers. A channel in which none was found still has one."""
    letters = (each for each in _letters() if each not in known)
    labels = []
    for index, channel in enumerate(channels):
        names = _recognised(channel.voices, known)
        others = [speaker for speaker in range(max(1, len(channel.voices))) if speaker not in names]
        for number, speaker in enumerate(others, 1):
            if not channel_names:
                names[speaker] = next(letters)
            else:
                names[speaker] = channel_names[index] + (f" {number}" if len(others) > 1 else "")
        labels.append([names[speaker] for speaker in sorted(names)])
    return labels


def _recognised(voices: Sequence[Voice], known: Mapping[str, Voice]) -> dict[int, str]:
    """Pair speakers with known voices, the most alike first."""
    pairs = [(voice.likeness(known[name]), speaker, name) for speaker, voice in enumerate(voices) for name in known]
    names: dict[int, str] = {}
    for likeness, speaker, name in sorted(pairs, reverse=True):
        if likeness >= SAME_AS_KNOWN and speaker not in names and name not in names.values():
            names[speaker] = name
    return names


def _letters() -> Iterator[str]:
    """Yield A to Z, then AA, AB and so on."""
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_uppercase, repeat=length))
