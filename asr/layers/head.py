"""A tied output layer that survives int8."""

import torch
from torch import Tensor

from asr.kernels.reference import Matrix, Norm
from asr.layers.weights import Linear, Weights


class CentredHead:
    """The final norm and the product with an embedding table, rearranged so that outliers use up no range.

    The norm's gain and shift move into the weights. The table's mean row is taken out of every other row, and
    multiplied apart. With Whisper base, this halves the divergence of int8 from float32.
    """

    def __init__(self, weights: Weights, table: Tensor, norm: Norm) -> None:
        def pack(rows: Tensor) -> tuple[Tensor, Tensor]:
            bias = rows @ norm.shift
            return weights.kernels.pack(rows.mul_(norm.gain), bias)

        def pack_both() -> tuple[Tensor, ...]:
            rows = table.to(torch.float32, copy=True)
            mean = rows.mean(0, keepdim=True)
            return *pack(rows.sub_(mean)), *pack(mean)

        names = [f"centred_head.{name}" for name in ("weight", "bias", "mean_weight", "mean_bias")]
        weight, bias, mean_weight, mean_bias = weights.cached(names, pack_both)
        self.centred = Linear(weights.kernels, Matrix(weight, bias, len(table)))
        self.mean = Linear(weights.kernels, Matrix(mean_weight, mean_bias, 1))
        self.plain_norm = Norm(torch.ones_like(norm.gain), torch.zeros_like(norm.shift), norm.epsilon)

    def __call__(self, hidden: Tensor) -> Tensor:
        return self.centred(hidden, self.plain_norm, residual=self.mean(hidden, self.plain_norm))
