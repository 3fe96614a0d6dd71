"""Conformer blocks over one clip. Each part takes rows [rows, width] and returns them with its own output added."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.kernels.reference import Norm
from asr.layers.weights import Linear, Weights

BLOCK_QUERIES = 128  # queries scored at once: keeps the scores small, and spares the distances that they cannot have


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[positions] -> [positions, width], with sines and cosines interleaved."""
    angles = positions[:, None] * 10_000 ** (torch.arange(0, width, 2, device=positions.device) / -width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


class NormedLinear(NamedTuple):
    norm: Norm
    linear: Linear

    def __call__(self, rows: Tensor) -> Tensor:
        return self.linear(rows, self.norm)


class HalfFeedForward:
    def __init__(self, weights: Weights, norm: str, up: str, down: str, width: int, inner_width: int) -> None:
        self.up = NormedLinear(weights.norm(norm, width), weights.linear(up, inputs=width, outputs=inner_width))
        self.down = weights.linear(down, inputs=inner_width, outputs=width, scale=0.5)

    def __call__(self, rows: Tensor) -> Tensor:
        return self.down(F.silu(self.up(rows), inplace=True), residual=rows)


@dataclass
class RelativeAttention:
    """As in Transformer-XL: a query is matched with each key, and with the distance to that key."""

    query: NormedLinear
    key: NormedLinear
    value: NormedLinear
    distance: Linear
    out: Linear
    content_bias: Tensor  # [heads, head_dim]
    distance_bias: Tensor  # [heads, head_dim]

    def __call__(self, rows: Tensor, distances: Tensor) -> Tensor:
        """`distances` is [2 * rows - 1, width]: the sinusoids of query row minus key row, from the greatest down."""
        count, (heads, head_dim) = len(rows), self.content_bias.shape
        queries, keys, values, spacings = (
            projected.view(-1, heads, head_dim).transpose(0, 1)  # [heads, rows, head_dim]
            for projected in (self.query(rows), self.key(rows), self.value(rows), self.distance(distances))
        )
        content_queries = queries + self.content_bias[:, None]
        distance_queries = (queries + self.distance_bias[:, None]) * head_dim**-0.5
        attended = rows.new_empty(count, heads, head_dim)
        for start in range(0, count, BLOCK_QUERIES):
            stop = min(start + BLOCK_QUERIES, count)
            by_distance = distance_queries[:, start:stop] @ spacings[:, count - stop : 2 * count - 1 - start].mT
            attended[start:stop] = F.scaled_dot_product_attention(
                content_queries[None, :, start:stop], keys[None], values[None], attn_mask=_by_key(by_distance)[None]
            )[0].transpose(0, 1)
        return self.out(attended.flatten(1), residual=rows)


def _by_key(scores: Tensor) -> Tensor:
    """[heads, queries, distances] -> [heads, queries, keys]. Each query's keys start a column before the last one's."""
    heads, queries, distances = scores.shape
    strides = (queries * distances, distances - 1, 1)
    by_key = scores.as_strided((heads, queries, distances - queries + 1), strides, queries - 1)
    # CUDA's attention needs a mask that starts aligned.
    return by_key if scores.is_cpu else by_key.clone(memory_format=torch.contiguous_format)


def convolve_depthwise(rows: Tensor, taps: Tensor, bias: Tensor | None = None) -> Tensor:
    """Each channel with its own centred filter. `rows` is [rows, channels] and `taps` is [channels, 1, taps]."""
    # Seen as a picture one pixel high, the rows are already in the channels-last layout that torch is quickest with.
    picture = rows[None, None].permute(0, 3, 1, 2)
    convolved = F.conv2d(picture, taps[:, None], bias, padding=(0, taps.shape[2] // 2), groups=len(taps))
    return convolved[0, :, 0].T.contiguous()


@dataclass
class Convolution:
    gated: NormedLinear
    taps: Tensor  # [channels, 1, taps]
    bias: Tensor | None
    norm: Norm | None
    out: Linear

    def __call__(self, rows: Tensor) -> Tensor:
        convolved = convolve_depthwise(F.glu(self.gated(rows)), self.taps, self.bias)
        return self.out(F.silu(self.norm(convolved) if self.norm else convolved, inplace=True), residual=rows)


class Block(NamedTuple):
    before: HalfFeedForward
    attention: RelativeAttention
    convolution: Convolution
    after: HalfFeedForward
    norm: Norm


def run_blocks(blocks: Sequence[Block], rows: Tensor) -> Tensor:
    count, width = rows.shape
    distances = sinusoids(torch.arange(count - 1, -count, -1, device=rows.device), width)
    for block in blocks:
        rows = block.attention(block.before(rows), distances)
        rows = block.norm(block.after(block.convolution(rows)))
    return rows
