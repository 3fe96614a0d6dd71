"""A tied output layer that survives int8."""

import torch
from torch import Tensor

from asr.kernels.reference import Matrix, Norm
from asr.layers.weights import Linear, Weights


class CentredHead:
    """The final norm and the product with an embedding table, rearranged so that outliers use up no range.

    The norm's gain and shift move into the weights. The table's mean row is taken out of every other row, and
    multiplied as one more output. With Whisper base, this halves the divergence of int8 from float32.
    """

    def __init__(self, weights: Weights, table: Tensor, norm: Norm) -> None:
        def pack() -> tuple[Tensor, Tensor]:
            rows = torch.empty(len(table) + 1, table.shape[1])
            rows[:-1] = table
            rows[-1] = rows[:-1].mean(0)
            rows[:-1] -= rows[-1]
            bias = rows @ norm.shift
            return weights.kernels.pack(rows.mul_(norm.gain), bias)

        weight, bias = weights.cached(["centred_head.weight", "centred_head.bias"], pack)
        self.linear = Linear(weights.kernels, Matrix(weight, bias, len(table) + 1))
        self.plain_norm = Norm(torch.ones_like(norm.gain), torch.zeros_like(norm.shift), norm.epsilon)

    def __call__(self, hidden: Tensor) -> Tensor:
        outputs = self.linear(hidden, self.plain_norm)
        return outputs[:, :-1] + outputs[:, -1:]
