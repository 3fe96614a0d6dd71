"""Recordings as the benchmarks need them: decoded, encoded, or at a speaker's pace."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asr.audio import SAMPLE_RATE, Recording
from tests import recordings

CHUNK_SECONDS = 0.05


def samples_of(file: Path) -> np.ndarray:
    return np.concatenate(list(Recording(file).blocks()))


def encoded(samples: np.ndarray, suffix: str = ".wav", rate: int = SAMPLE_RATE) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        return recordings.write(Path(folder, f"clip{suffix}"), samples, rate=rate).read_bytes()


def paced(samples: np.ndarray, started: float, speed: float = 1) -> Iterator[np.ndarray]:
    """Yield each chunk once its last sample has been spoken."""
    size = round(CHUNK_SECONDS * speed * SAMPLE_RATE)
    for first in range(0, len(samples), size):
        time.sleep(max(0, started + (first + size) / SAMPLE_RATE / speed - time.perf_counter()))
        yield samples[first : first + size]
