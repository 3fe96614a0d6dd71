"""Kaldi's log filter banks: 25 ms frames every 10 ms, with no padding and no dither."""

import struct
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from asr.core.errors import ModelError

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 400
HOP_SAMPLES = 160
FFT_SAMPLES = 512
LOWEST_HZ = 20
PRE_EMPHASIS = 0.97
INT16_SCALE = 32768.0


def frame_count(samples: int) -> int:
    """Return a clip's number of frames. One too short for a frame is padded to one."""
    return 1 + max(0, samples - FRAME_SAMPLES) // HOP_SAMPLES


def _triangles(bins: int) -> Tensor:
    """Evenly spaced in mels, each of height 1: [frequencies, bins]."""

    def mels(hertz: Tensor) -> Tensor:
        return 1127 * (hertz / 700).log1p()

    frequencies = mels(torch.linspace(0, SAMPLE_RATE / 2, FFT_SAMPLES // 2 + 1, dtype=torch.float64))
    lowest = mels(torch.tensor(LOWEST_HZ, dtype=torch.float64))
    spacing = (frequencies[-1] - lowest) / (bins + 1)
    centres = lowest + spacing * torch.arange(1, bins + 1)
    return (1 - (frequencies[:, None] - centres).abs() / spacing).clamp(min=0).float()


class FilterBank:
    """`scale` brings samples in [-1, 1] to the range that the model was trained on."""

    def __init__(
        self,
        bins: int,
        window: Literal["povey", "hamming"],
        scale: float = INT16_SCALE,
        device: torch.device | None = None,
    ) -> None:
        self.scale = scale
        self.filters = _triangles(bins).to(device)
        if window == "povey":
            self.window = (torch.hann_window(FRAME_SAMPLES, periodic=False) ** 0.85).to(device)
        else:
            self.window = torch.hamming_window(FRAME_SAMPLES, periodic=False).to(device)

    def __call__(self, samples: Tensor) -> Tensor:
        """[samples] -> [frames, bins]."""
        padded = F.pad(samples * self.scale, (0, max(0, FRAME_SAMPLES - len(samples))))
        frames = padded.unfold(0, FRAME_SAMPLES, HOP_SAMPLES)
        frames = frames - frames.mean(1, keepdim=True)
        previous = torch.cat([frames[:, :1], frames[:, :-1]], dim=1)  # a frame's first sample precedes itself
        spectrum = torch.fft.rfft((frames - PRE_EMPHASIS * previous) * self.window, FFT_SAMPLES)
        energies = (spectrum.real.square() + spectrum.imag.square()) @ self.filters
        return energies.clamp(min=torch.finfo(torch.float32).eps).log()


class Normalisation(NamedTuple):
    """Global mean and variance normalisation (CMVN). Both tensors are [bins]."""

    means: Tensor
    inverse_deviations: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.means) * self.inverse_deviations

    @classmethod
    def read(cls, path: Path) -> "Normalisation":
        """Read a binary Kaldi matrix: a row of sums that ends with the frame count, then a row of sums of squares."""
        header = struct.Struct("<5sxixi")
        try:
            data = path.read_bytes()
            kind, rows, columns = header.unpack_from(data)
            dtype = {b"\0BDM ": "<f8", b"\0BFM ": "<f4"}[kind]
            sums, squares = torch.tensor(np.frombuffer(data, dtype, offset=header.size).reshape(rows, columns)).double()
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from error
        except (struct.error, KeyError, ValueError) as error:
            raise ModelError(f"{path} is not a binary Kaldi matrix of feature statistics") from error
        means = sums[:-1] / sums[-1]
        variances = squares[:-1] / sums[-1] - means.square()
        return cls(means.float(), variances.clamp(min=1e-20).rsqrt().float())
