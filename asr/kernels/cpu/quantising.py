"""Rounding a linear layer's weights to int8, with one scale for each output."""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.kernels.layout import NARROW_DEPTH, narrow_bound

PIECE_ROWS = 1024  # rounded at once, so that a large matrix needs no second float copy
TINY = 1e-20  # keeps the scale of an all-zero row finite
NARROW_BOUND = narrow_bound(255)  # a layer's input keeps all eight bits, since it has the outliers


def quantise_weights(weight: Tensor, has_narrow_sums: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return [outputs, inputs] weights in int8, and each output's scale and sum."""
    quantised = torch.empty_like(weight, dtype=torch.int8)
    scales, sums = weight.new_empty(2, len(weight))
    for start in range(0, len(weight), PIECE_ROWS):
        piece = slice(start, start + PIECE_ROWS)
        rounded, scales[piece] = (_round_narrow if has_narrow_sums else _round)(weight[piece])
        quantised[piece], sums[piece] = rounded, rounded.sum(1)
    return quantised, scales, sums


def _round(rows: Tensor) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(1).clamp(min=TINY) / 127
    return (rows / scales[:, None]).round_(), scales


def _round_narrow(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Round so that no input can overflow a 16-bit sum. Whisper's weights keep about seven bits."""
    padded = F.pad(rows, (0, -rows.shape[1] % NARROW_DEPTH))
    pairs = padded.reshape(len(rows), -1, NARROW_DEPTH // 4, 2, 2)  # [rows, steps, quads, sums, pair]
    larger_side = (pairs.abs().sum((2, 4)) + pairs.sum((2, 4)).abs()) / 2  # of the positive and the negative weights
    rounded = (rows * (NARROW_BOUND / larger_side.amax((1, 2)).clamp(min=TINY))[:, None]).round_()
    # Weights of one sign keep fewer bits, and equal ones all round the same way. Least squares takes that bias out.
    return rounded, (rows * rounded).sum(1) / rounded.square().sum(1).clamp(min=1)
