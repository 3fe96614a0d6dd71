"""Silero's voice-activity network: its published weights in a graph of our own, which silero.onnxtxt spells out.

The published graph convolves each frame's four spectra on their own, which takes several times as long.
"""

import importlib.util
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file

from asr.core.errors import ModelError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

GRAPH_PATH = Path(__file__).with_suffix(".onnx")
WEIGHTS_FILE = "silero_vad_16k.safetensors"
STATE_SIZE = 128
_POSITIONS_AND_STRIDES = {1: (4, 1), 2: (4, 2), 3: (2, 2), 4: (1, 1)}  # of each convolution's input
_ONNX_GATE_ORDER = [0, 3, 1, 2]  # input, output, forget, cell; torch has the output gate last

_session_lock = threading.Lock()


def run_network(rows: np.ndarray, hidden: np.ndarray, cell: np.ndarray) -> Sequence[np.ndarray]:
    """Return each row's probability of speech, and the new hidden and cell states."""
    with _session_lock:
        session, _ = _load_session()
    return session.run(None, {"rows": rows, "hidden": hidden, "cell": cell})


def published_file(name: str) -> Path:
    # Importing the package would import torch and set it to one thread.
    package = importlib.util.find_spec("silero_vad")
    if package and package.origin and (path := Path(package.origin).parent / "data" / name).is_file():
        return path
    raise ModelError(f"the voice-activity model {name} is missing: install silero-vad 6.3")


@cache
def _load_session() -> tuple["InferenceSession", object]:
    """Return the session, and the weights, which must outlive it."""
    import onnxruntime

    weights = _graph_weights(load_file(published_file(WEIGHTS_FILE)))
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(each)) for each in weights.values()]
    options = onnxruntime.SessionOptions()
    options.add_external_initializers([*weights], values)
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(GRAPH_PATH, options, providers=["CPUExecutionProvider"]), values


def _graph_weights(published: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    def gates(name: str) -> np.ndarray:
        return (
            published[f"lstm_cell.{name}"].reshape(4, STATE_SIZE, -1)[_ONNX_GATE_ORDER].reshape(1, 4 * STATE_SIZE, -1)
        )

    cosines, sines = np.split(published["stft_conv.weight"][:, 0].T, 2, axis=1)
    weights = {
        "cosines": cosines,
        "sines": sines,
        "input_gates": gates("weight_ih"),
        "hidden_gates": gates("weight_hh"),
        "gate_biases": np.concatenate([gates("bias_ih"), gates("bias_hh")]).reshape(1, -1),
        "head": published["final_conv.weight"][0],
        "head_bias": published["final_conv.bias"],
    }
    for layer, (positions, stride) in _POSITIONS_AND_STRIDES.items():
        weights[f"weight{layer}"] = _as_matrix(published[f"conv{layer}.weight"], positions, stride)
        weights[f"bias{layer}"] = np.tile(published[f"conv{layer}.bias"], positions // stride)
    return weights


def _as_matrix(filters: np.ndarray, positions: int, stride: int) -> np.ndarray:
    """Return a padded convolution [outputs, inputs, 3] as [positions * inputs, positions / stride * outputs]."""
    outputs, inputs, taps = filters.shape
    matrix = np.zeros((positions + 2, inputs, positions // stride, outputs), np.float32)
    for place in range(positions // stride):
        matrix[place * stride : place * stride + taps, :, place] = filters.T
    return matrix[1:-1].reshape(positions * inputs, -1)
