"""The two networks of diarization: one hears who speaks within ten seconds, and one embeds a voice."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from asr.contract.speakers import SpeakerNetworks
from asr.core.errors import ModelError
from asr.diarization.campplus import CamPlusPlus
from asr.features.kaldi import FilterBank

MEL_BINS = 80
DIMENSIONS = 192
EMBEDDED_SHARE = 0.7  # of a clip's frames
FEWEST_EMBEDDED_FRAMES = 48
PEAK_LEVEL = 0.5  # of a clip, so that a quiet one stays above the filter bank's floor
# The segmentation model's classes: silence, each of three local speakers alone, and each pair of them.
POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)

Network = Callable[[np.ndarray], np.ndarray]


class SpeakerModels(SpeakerNetworks):
    """pyannote's segmentation as ONNX, and CAM++ as ONNX or as its makers' checkpoint."""

    def __init__(self, segmentation: Path, embedding: Path, batches_at_once: int = 1, memory_bytes: int = 0) -> None:
        self.batches_at_once, self.memory_bytes = batches_at_once, memory_bytes
        self._filter_bank = FilterBank(MEL_BINS, "povey", scale=1.0)
        self._segment = _load(segmentation, "segmentation", (1, 1, 16_000), (len(POWERSET),))
        self._embed = _load(embedding, "CAM++", (1, 50, MEL_BINS), (DIMENSIONS,))

    def classes(self, windows: np.ndarray) -> np.ndarray:
        return np.exp(self._segment(windows[:, None]))

    def embed(self, clips: np.ndarray) -> np.ndarray:
        levelled = [torch.from_numpy(clip * (PEAK_LEVEL / max(np.abs(clip).max(), 1e-9))).float() for clip in clips]
        features = torch.stack([self._filter_bank(clip) for clip in levelled])  # [clips, frames, bins]
        features = loudest_frames(features)
        return unit(self._embed((features - features.mean(1, keepdim=True)).numpy()))


def loudest_frames(features: torch.Tensor) -> torch.Tensor:
    """Return [clips, frames, bins] less each clip's quietest frames, which cost as much and say little of the voice."""
    frames = features.shape[1]
    kept = max(round(EMBEDDED_SHARE * frames), min(frames, FEWEST_EMBEDDED_FRAMES))
    return features.take_along_dim(features.mean(2).topk(kept).indices.sort().values[..., None], dim=1)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _load(path: Path, kind: str, input_shape: tuple[int, ...], row_shape: tuple[int]) -> Network:
    """Load a network, and try it on silence, so that the wrong file is refused now and by name."""
    try:
        network = _onnx_network(path) if path.suffix == ".onnx" else _torch_network(path)
        shape = network(np.zeros(input_shape, np.float32)).shape
    except Exception as error:  # onnxruntime and torch have no common class for a file that they cannot run
        raise ModelError(f"{path} is not a {kind} model: {' '.join(str(error).split()):.200}") from error
    if shape[-1:] != row_shape:
        raise ModelError(f"{path} is not a {kind} model: it gives {shape[-1]} values a row, not {row_shape[0]}")
    return network


def _onnx_network(path: Path) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # batches run side by side instead
    options.enable_mem_pattern = False  # it would keep a plan and a buffer for every shape of batch
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})[0]


def _torch_network(path: Path) -> Network:
    network = CamPlusPlus(torch.load(path, map_location="cpu", weights_only=True))
    return lambda batch: network(torch.from_numpy(batch)).numpy()
