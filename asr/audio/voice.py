"""Voice activity: how likely each 32 ms frame is to be speech, by Silero's model."""

import importlib.util
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asr.audio.levelling import Leveller
from asr.core.errors import ModelError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

MODEL_FILE = "silero_vad_16k_sequence.onnx"
CONTEXT_SAMPLES = 64  # the model sees the end of the previous frame too
# After a long time with no speech the model is slow to hear any. So time is divided into periods, and its memory is
# cleared after each one that ends with no speech.
PERIOD_FRAMES = 125
QUIET_FRAMES = 16
SPEECH_PROBABILITY = 0.5

_session_lock = threading.Lock()

Network = Callable[[np.ndarray, np.ndarray, np.ndarray], Sequence[np.ndarray]]


def run_network(rows: np.ndarray, hidden: np.ndarray, cell: np.ndarray) -> Sequence[np.ndarray]:
    """Return each row's probability of speech, and the new hidden and cell states."""
    return _session().run(["speech_probs", "hn", "cn"], {"input": rows, "h": hidden, "c": cell})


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
    return np.zeros((1, 1, 128), np.float32)


def _session() -> "InferenceSession":
    with _session_lock:
        return _load_session()


@cache
def _load_session() -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(_model_path(), options, providers=["CPUExecutionProvider"])


def _model_path() -> Path:
    # Importing the package would import torch and set it to one thread.
    package = importlib.util.find_spec("silero_vad")
    if package and package.origin and (path := Path(package.origin).parent / "data" / MODEL_FILE).is_file():
        return path
    raise ModelError(f"the voice-activity model {MODEL_FILE} is missing: install silero-vad 6.3 or later")
