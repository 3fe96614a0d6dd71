"""Voice activity: how likely each 32 ms frame is to be speech, by Silero's model."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asr.audio.silero import STATE_SIZE, run_network

CONTEXT_SAMPLES = 64  # the model sees the end of the previous frame too
# After a long time with no speech the model is slow to hear any. So time is divided into periods, and its memory is
# cleared after each one that ends with no speech.
PERIOD_FRAMES = 125
QUIET_FRAMES = 16
SPEECH_PROBABILITY = 0.5

Network = Callable[[np.ndarray, np.ndarray, np.ndarray], Sequence[np.ndarray]]

# Levels are the RMS of one 32 ms frame.
TARGET_LEVEL = 0.1
MAX_NOISE_LEVEL = 0.003
MAX_GAIN = 3000.0
PEAK_FRAMES = 24  # under a second, so that the gain is up again for a quiet speaker who follows a loud one
NOISE_FRAMES = 48  # long enough to hold a dip between words


class VoiceDetector:
    """Follows one recording. The result does not depend on how its samples are split between calls."""

    FRAME_SAMPLES = 512

    def __init__(self, network: Network = run_network) -> None:
        self._network = network
        self._leveller = Leveller()
        self._context = np.zeros(CONTEXT_SAMPLES, np.float32)
        self._hidden = self._cell = _blank_state()
        self._period = np.zeros(0, np.float32)  # the probabilities so far in this period

    def probabilities(self, samples: np.ndarray) -> np.ndarray:
        """Return one probability for each frame of `samples`, which follow those of the last call."""
        if samples.ndim != 1 or len(samples) % self.FRAME_SAMPLES:
            raise ValueError(f"expected a whole number of {self.FRAME_SAMPLES}-sample frames, not {samples.shape}")
        results = [np.zeros(0, np.float32)]
        if len(samples):
            rows = self._model_input(samples.astype(np.float32, copy=False).reshape(-1, self.FRAME_SAMPLES))
            period_starts = range(PERIOD_FRAMES - len(self._period), len(rows), PERIOD_FRAMES)
            results += [self._run(part) for part in np.split(rows, period_starts)]
        return np.concatenate(results)

    def _model_input(self, frames: np.ndarray) -> np.ndarray:
        rows = np.empty((len(frames), CONTEXT_SAMPLES + self.FRAME_SAMPLES), np.float32)
        rows[:, CONTEXT_SAMPLES:] = frames
        rows[0, :CONTEXT_SAMPLES] = self._context
        rows[1:, :CONTEXT_SAMPLES] = frames[:-1, -CONTEXT_SAMPLES:]
        self._context = frames[-1, -CONTEXT_SAMPLES:].copy()
        rows -= rows.mean(axis=1, keepdims=True)  # or the gain would magnify a constant offset
        rows *= self._leveller.gains(frames)[:, None]
        return rows

    def _run(self, rows: np.ndarray) -> np.ndarray:
        probabilities, self._hidden, self._cell = self._network(rows, self._hidden, self._cell)
        self._period = np.concatenate([self._period, probabilities])
        if len(self._period) == PERIOD_FRAMES:
            if self._period[-QUIET_FRAMES:].max() < SPEECH_PROBABILITY:
                self._hidden = self._cell = _blank_state()
            self._period = self._period[:0]
        return probabilities


def _blank_state() -> np.ndarray:
    return np.zeros((1, 1, STATE_SIZE), np.float32)


class Leveller:
    """A gain control that brings quiet speech up to the level that the model was trained on.

    Each frame's gain depends only on it and those before it, so blocks may be split anywhere.
    """

    def __init__(self) -> None:
        self._recent_levels = np.zeros(0, np.float32)

    def gains(self, frames: np.ndarray) -> np.ndarray:
        """Return one gain, never below 1, for each row of [frames, samples]."""
        new_levels = frames.std(axis=1)
        if not len(self._recent_levels):
            self._recent_levels = np.full(NOISE_FRAMES - 1, new_levels[0])
        levels = np.concatenate([self._recent_levels, new_levels])
        self._recent_levels = levels[len(frames) :]
        windows = sliding_window_view(np.maximum(levels, 1e-9), NOISE_FRAMES)
        peak, noise = windows[:, -PEAK_FRAMES:].max(axis=1), windows.min(axis=1)
        # Steady sound is its own noise floor, so it stays faint however quiet it is.
        return np.minimum(TARGET_LEVEL / peak, MAX_NOISE_LEVEL / noise).clip(1, MAX_GAIN)
