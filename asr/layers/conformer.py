"""Conformer blocks. Each part takes [clips * rows, hidden_size] and adds its own output to it."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.kernels.reference import Activation, Filters, Norm
from asr.kernels.relative_attention import RelativePositions
from asr.layers.padding import Padding
from asr.layers.rms_blocks import RmsNorm
from asr.layers.weights import Linear, Weights


def sinusoids(positions: Tensor, hidden_size: int) -> Tensor:
    """[positions] -> [positions, hidden_size], with sines and cosines interleaved."""
    angles = positions[:, None] * 10_000 ** (torch.arange(0, hidden_size, 2, device=positions.device) / -hidden_size)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


class NormedLinear(NamedTuple):
    norm: Norm | RmsNorm
    linear: Linear

    def __call__(self, rows: Tensor, activation: Activation = None) -> Tensor:
        if isinstance(self.norm, RmsNorm):  # the kernels fuse only a layer norm
            return self.linear(self.norm(rows), activation=activation)
        return self.linear(rows, self.norm, activation)


class HalfFeedForward:
    def __init__(
        self, weights: Weights, norm: str, up: str, down: str, sizes: tuple[int, int], biased: bool = True
    ) -> None:
        """`sizes` are the hidden size and the intermediate size."""
        hidden_size, intermediate_size = sizes
        unbiased = () if biased else (up, down)
        up_layer = weights.linear(up, inputs=hidden_size, outputs=intermediate_size, unbiased=unbiased)
        self.up = NormedLinear(weights.norm(norm, hidden_size), up_layer)
        self.down = weights.linear(down, inputs=intermediate_size, outputs=hidden_size, unbiased=unbiased, scale=0.5)

    def __call__(self, rows: Tensor) -> Tensor:
        return self.down(self.up(rows, "silu"), residual=rows)


def distance_sinusoids(rows: int, hidden_size: int, device: torch.device) -> Tensor:
    """Return [2 * rows - 1, hidden_size]: the sinusoids of each query row minus key row, greatest first."""
    return sinusoids(torch.arange(rows - 1, -rows, -1, device=device), hidden_size)


@dataclass
class ProjectedDistances:
    """Projects the distances anew for each clip. For an encoder whose `DistanceTable`s would be too large."""

    linear: Linear
    hidden_size: int

    def __call__(self, rows: int) -> Tensor:
        return self.linear(distance_sinusoids(rows, self.hidden_size, self.linear.kernels.device))


class DistanceTable:
    """The projected distances of the longest clip, of which a shorter one takes the middle."""

    def __init__(self, weights: Weights, name: str, hidden_size: int, max_rows: int) -> None:
        def project(weight: Tensor) -> Tensor:
            return distance_sinusoids(max_rows, hidden_size, weight.device) @ weight.T

        self.table = weights.table(f"{name}.weight", (hidden_size, hidden_size), project)

    def __call__(self, rows: int) -> Tensor:
        middle = len(self.table) // 2
        return self.table[middle - rows + 1 : middle + rows]


@dataclass
class RelativeAttention:
    """Attention with relative positions, as in Transformer-XL: a query meets each key and its distance."""

    projections: Sequence[NormedLinear]  # to queries, keys and values: three layers, or one for all
    distances: Callable[[int], Tensor]
    out: Linear
    content_bias: Tensor  # [heads, head_dim]
    distance_bias: Tensor  # [heads, head_dim]

    def __call__(self, rows: Tensor, padding: Padding) -> Tensor:
        shape = self.content_bias.shape
        projected = (layer(rows).view(padding.clips, padding.rows, -1, *shape) for layer in self.projections)
        queries, keys, values = (part for each in projected for part in each.unbind(2))
        distances = self.distances(padding.rows).view(-1, *shape)
        positions = RelativePositions(distances, self.content_bias, self.distance_bias)
        attended = padding.kernels.attend_relative(queries, keys, values, positions, padding.is_padding)
        return self.out(attended, residual=rows)


@dataclass
class Convolution:
    gated: NormedLinear
    filters: Filters
    norm: Norm | None
    out: Linear

    def __call__(self, rows: Tensor, padding: Padding) -> Tensor:
        halves = padding.zeroed(self.gated(rows))
        convolved = padding.kernels.convolve_gated(halves, self.filters, None if self.norm else "silu")
        return self.out(F.silu(self.norm(convolved), inplace=True) if self.norm else convolved, residual=rows)


class Block(NamedTuple):
    before: HalfFeedForward
    attention: RelativeAttention
    convolution: Convolution
    after: HalfFeedForward
    norm: Norm


def run_blocks(blocks: Sequence[Block], rows: Tensor, padding: Padding) -> Generator[None, None, Tensor]:
    """Run the blocks, pausing before each, and return the last one's output."""
    for block in blocks:
        yield
        rows = block.attention(block.before(rows), padding)
        rows = padding.kernels.normalise(block.after(block.convolution(rows, padding)), block.norm)
    return rows
