"""Read a recording whole, and find known speech in it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asr.audio import SAMPLE_RATE, Recording, as_samples
from asr.core.results import Notice


@dataclass(frozen=True)
class Heard:
    samples: np.ndarray
    seconds: float
    warnings: list[Notice]

    @property
    def codes(self) -> list[str]:
        return [notice.code for notice in self.warnings]

    def between(self, start: float, end: float) -> np.ndarray:
        return self.samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]

    def time_of(self, clip: np.ndarray) -> float:
        """Where `clip` starts. It must be there, at about its own level."""
        size = 1 << (len(self.samples) + len(clip)).bit_length()
        match = np.fft.irfft(np.fft.rfft(self.samples, size) * np.fft.rfft(clip, size).conj()) / np.sum(clip**2)
        assert 0.4 < match.max() < 1.2
        index = int(match.argmax())
        return (index if index < len(self.samples) else index - size) / SAMPLE_RATE


def hear(source, **options) -> Heard:
    source = source if isinstance(source, str | Path) else as_samples(source)
    with Recording(source, **options) as recording:
        samples = np.concatenate([np.zeros(0, np.float32), *recording.blocks()])
    return Heard(samples, recording.seconds, recording.warnings)
