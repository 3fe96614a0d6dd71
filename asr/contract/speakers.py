"""What the engine needs to know of the networks of diarization. They run on the CPU, whatever the engine's device."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

SpeakerTask = Literal["classes", "embed"]


class SpeakerNetworks(ABC):
    """Any number of threads may call them."""

    batches_at_once = 1  # in a step, each on a thread
    memory_bytes = 0  # of the engine's budget, for their weights and so many batches

    @abstractmethod
    def classes(self, windows: np.ndarray) -> np.ndarray:
        """Return the probability of each class: [windows, samples] -> [windows, frames, classes]."""

    @abstractmethod
    def embed(self, clips: np.ndarray) -> np.ndarray:
        """Return a unit vector for each clip: [clips, samples] -> [clips, dimensions]."""
