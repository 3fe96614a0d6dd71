"""A gain control that brings quiet speech up to the level that the voice-activity model was trained on."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Levels are the RMS of one 32 ms frame.
TARGET_LEVEL = 0.1
MAX_NOISE_LEVEL = 0.003
MAX_GAIN = 3000.0
PEAK_FRAMES = 24  # under a second, so that the gain is up again for a quiet speaker who follows a loud one
NOISE_FRAMES = 48  # long enough to hold a dip between words


class Leveller:
    """Each frame's gain depends only on it and those before it, so blocks may be split anywhere."""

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
