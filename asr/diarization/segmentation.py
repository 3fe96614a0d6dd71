"""Overlapping windows of local speakers, joined into a speaker count for each frame and into pieces of one voice."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.diarization.models import POWERSET

WINDOW_SAMPLES = 10 * SAMPLE_RATE
WINDOW_FRAMES = 589
FRAME_SAMPLES = 270
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
FIRST_FRAME_SAMPLE = 360  # a frame hears 991 samples, and stands for the middle ones
STEP_FRAMES = 295  # half a window. With 495, DER was about 2 points worse in quick talk
STEP_SAMPLES = STEP_FRAMES * FRAME_SAMPLES
LOCAL_SPEAKERS = 3

PIECE_FRAMES = (45, 150)  # up to 2.5 s. The model misses some changes of speaker, so embeddings must find them
QUIET_FRAMES = 7
HEARD_FRAMES = 15  # of a piece, for a window to say who speaks in it
SAME_CHANGE_FRAMES = 12  # two windows place one change this far apart

# The model hears least context at a window's edges.
TAPER = np.minimum(1, np.hanning(WINDOW_FRAMES + 2)[1:-1] * 2 + 0.02).astype(np.float32)


@dataclass(frozen=True)
class Segmentation:
    activity: np.ndarray  # [windows, frames of a window, local speakers], probabilities
    counts: np.ndarray  # [frames]: how many people speak, 0 to 2
    power: np.ndarray  # [frames]

    def local_speakers(self, first: int, stop: int) -> dict[int, int]:
        """Return who speaks most in these frames, by each window that hears enough of them."""
        speakers = {}
        for window in range(max(0, (first - WINDOW_FRAMES) // STEP_FRAMES + 1), (stop - 1) // STEP_FRAMES + 1):
            if window < len(self.activity):
                offset = frames_of(window).start
                frames = self.activity[window, max(0, first - offset) : stop - offset].sum(0, np.float32)
                if frames.max() >= min(HEARD_FRAMES, (stop - first) / 4):
                    speakers[window] = int(frames.argmax())
        return speakers


def first_sample(frame: int) -> int:
    return FIRST_FRAME_SAMPLE + frame * FRAME_SAMPLES


def frames_of(window: int) -> slice:
    return slice(window * STEP_FRAMES, window * STEP_FRAMES + WINDOW_FRAMES)


def runs_of(labels: np.ndarray) -> list[tuple[int, int]]:
    """Return the first and stop index of each run of equal values."""
    return list(pairwise([0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist(), len(labels)]))


def frame_power(window: np.ndarray) -> np.ndarray:
    samples = window[first_sample(0) : first_sample(WINDOW_FRAMES)]
    return samples.reshape(WINDOW_FRAMES, FRAME_SAMPLES).var(axis=1)


def join_windows(classes: Sequence[np.ndarray], powers: Sequence[np.ndarray], samples: int) -> Segmentation:
    """Join windows' class probabilities, each [frames, classes], for a recording of this many samples."""
    total = frames_of(len(classes) - 1).stop
    votes, power = np.zeros((total, 3), np.float32), np.zeros(total, np.float32)
    count_of_class = np.eye(3, dtype=np.float32)[POWERSET.sum(1).astype(int)]  # [classes, counts]
    activity = np.zeros((len(classes), WINDOW_FRAMES, LOCAL_SPEAKERS), np.float16)
    for window, probabilities in enumerate(classes):
        votes[frames_of(window)] += TAPER[:, None] * (probabilities @ count_of_class)
        power[frames_of(window)] = powers[window]
        activity[window] = probabilities @ POWERSET
    silence, one, two = votes.T
    counts = np.where(silence > one + two, 0, np.where(two > one, 2, 1)).astype(np.int8)
    counts[max(0, samples - FIRST_FRAME_SAMPLE) // FRAME_SAMPLES :] = 0
    return Segmentation(activity, counts, power)


def cut_pieces(segmentation: Segmentation) -> list[tuple[int, int]]:
    """Return the first and stop frame of short stretches, in order, in each of which one person speaks alone."""
    changes = _changes_of_speaker(segmentation)
    pieces = []
    for first, stop in runs_of(segmentation.counts):
        if segmentation.counts[first] == 1:
            inside = changes[slice(*np.searchsorted(changes, [first + SAME_CHANGE_FRAMES, stop - SAME_CHANGE_FRAMES]))]
            for bounds in pairwise([first, *inside.tolist(), stop]):
                pieces += cut_at_quiet_frames(segmentation.power, *bounds, PIECE_FRAMES)
    return pieces


def _changes_of_speaker(segmentation: Segmentation) -> np.ndarray:
    """Return the frames, in order, at which some window hears another local speaker take over."""
    heard = [
        frames_of(window).start + first
        for window, activity in enumerate(segmentation.activity)
        for first, _ in runs_of(activity.argmax(1))[1:]
    ]
    changes: list[int] = []
    for frame in sorted(heard):
        if not changes or frame - changes[-1] > SAME_CHANGE_FRAMES:
            changes.append(frame)
    return np.array(changes, int)


def cut_at_quiet_frames(power: np.ndarray, first: int, stop: int, lengths: tuple[int, int]) -> list[tuple[int, int]]:
    """Cut a stretch into parts whose frames lie between these two lengths."""
    shortest, longest = lengths
    cuts = [first]
    while stop - cuts[-1] > longest:
        earliest = cuts[-1] + shortest
        reach = power[earliest : min(cuts[-1] + longest, stop - shortest)]
        cuts.append(earliest + QUIET_FRAMES // 2 + int(np.convolve(reach, np.ones(QUIET_FRAMES), "valid").argmin()))
    return list(pairwise([*cuts, stop]))
