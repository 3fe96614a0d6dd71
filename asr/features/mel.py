"""Mel spectrograms on Slaney's scale: linear below 1 kHz, logarithmic above."""

import math

import torch
from torch import Tensor

_HZ_PER_MEL = 200 / 3
_KNEE_HZ = 1000
_KNEE_MEL = _KNEE_HZ / _HZ_PER_MEL
_LOG_STEP = math.log(6.4) / 27


def mel_filters(bins: int, fft_samples: int, sample_rate: int) -> Tensor:
    """Return triangles of equal area from 0 Hz to half the sample rate: [frequencies, bins]."""
    top_mel = _KNEE_MEL + math.log(sample_rate / 2 / _KNEE_HZ) / _LOG_STEP
    mels = torch.linspace(0, top_mel, bins + 2, dtype=torch.float64)
    corners = torch.where(mels < _KNEE_MEL, mels * _HZ_PER_MEL, _KNEE_HZ * ((mels - _KNEE_MEL) * _LOG_STEP).exp())
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    hertz = torch.linspace(0, sample_rate / 2, fft_samples // 2 + 1, dtype=torch.float64)[:, None]
    triangles = torch.minimum((hertz - left) / (centre - left), (right - hertz) / (right - centre)).clamp(min=0)
    return (triangles * 2 / (right - left)).float()


def mel_power(samples: Tensor, window: Tensor, hop_samples: int, filters: Tensor, edges: str = "reflect") -> Tensor:
    """[..., samples] -> [..., 1 + samples // hop_samples, bins]. Frames are centred; "constant" pads with zeros."""
    spectrum = torch.stft(samples, len(window), hop_samples, window=window, pad_mode=edges, return_complex=True).mT
    real, imaginary = torch.view_as_real(spectrum).square_().unbind(-1)
    return (real + imaginary) @ filters
