"""The parts of blocks with RMSNorm, rotary positions and SwiGLU, over rows [rows, hidden_size]."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.layers.rotary import Rotation
from asr.layers.weights import Linear, Weights


@dataclass(frozen=True, kw_only=True)
class BlockSizes:
    hidden_size: int
    intermediate_size: int
    heads: int
    kv_heads: int
    head_dim: int
    epsilon: float
    biased: tuple[str, ...]  # the projections that have a bias
    head_norms: bool  # an RMSNorm on each query and key head


class RmsNorm(NamedTuple):
    gain: Tensor
    epsilon: float

    def __call__(self, rows: Tensor) -> Tensor:
        scales = rows.square().mean(-1, keepdim=True).add_(self.epsilon).rsqrt_()
        return (rows * scales).mul_(self.gain)


def load_rms_norm(weights: Weights, sizes: BlockSizes, name: str, per_head: bool = False) -> RmsNorm:
    return RmsNorm(weights.tensor(f"{name}.weight", sizes.head_dim if per_head else sizes.hidden_size), sizes.epsilon)


def load_projections(
    weights: Weights, sizes: BlockSizes, prefix: str, inputs: int, outputs: Mapping[str, int], scale: float = 1
) -> Linear:
    """Return the projections side by side. `outputs` has each one's name, and its number of outputs."""
    unbiased = [prefix + name for name in outputs if name not in sizes.biased]
    names = (prefix + name for name in outputs)
    return weights.linear(*names, inputs=inputs, outputs=list(outputs.values()), unbiased=unbiased, scale=scale)


class RotaryAttention:
    """Self-attention's projections. `parts` names those of the queries, the keys, the values and the output."""

    def __init__(
        self,
        weights: Weights,
        sizes: BlockSizes,
        norm: str,
        name: str,
        parts: Sequence[str] = ("q_proj", "k_proj", "v_proj", "o_proj"),
    ) -> None:
        self.sizes = sizes
        query, key, value, out = parts
        query_size, key_size = sizes.heads * sizes.head_dim, sizes.kv_heads * sizes.head_dim
        outputs = {query: query_size, key: key_size, value: key_size}
        self.norm = load_rms_norm(weights, sizes, norm)
        self.query_key_value = load_projections(weights, sizes, f"{name}.", sizes.hidden_size, outputs)
        self.out = load_projections(weights, sizes, f"{name}.", query_size, {out: sizes.hidden_size})
        self.head_norm = None
        if sizes.head_norms:
            query_gain, key_gain = (weights.tensor(f"{name}.{part}_norm.weight", sizes.head_dim) for part in "qk")
            gains = torch.stack([query_gain] * sizes.heads + [key_gain] * sizes.kv_heads)
            self.head_norm = RmsNorm(gains, sizes.epsilon)

    def project(self, rows: Tensor, rotation: Rotation) -> Sequence[Tensor]:
        """Return queries [rows, heads, head_dim], and keys and values [rows, kv_heads, head_dim]."""
        sizes = self.sizes
        heads = self.query_key_value(self.norm(rows)).unflatten(1, (-1, sizes.head_dim))
        # Queries and keys are treated alike, so they go through together, and back to their place beside the values.
        queries_keys = heads[:, : -sizes.kv_heads]
        queries_keys.copy_(rotation(self.head_norm(queries_keys) if self.head_norm else queries_keys))
        return heads.split([sizes.heads, sizes.kv_heads, sizes.kv_heads], dim=1)


class GatedFeedForward:
    """Adds its output, times `scale`, to the rows."""

    def __init__(self, weights: Weights, sizes: BlockSizes, norm: str, name: str, scale: float = 1) -> None:
        hidden_size, intermediate_size = sizes.hidden_size, sizes.intermediate_size
        outputs = {"gate_proj": intermediate_size, "up_proj": intermediate_size}
        self.norm = load_rms_norm(weights, sizes, norm)
        self.gate_up = load_projections(weights, sizes, f"{name}.", hidden_size, outputs)
        self.down = load_projections(weights, sizes, f"{name}.", intermediate_size, {"down_proj": hidden_size}, scale)

    def __call__(self, rows: Tensor) -> Tensor:
        gate, up = self.gate_up(self.norm(rows)).chunk(2, dim=1)
        return self.down(F.silu(gate).mul_(up), residual=rows)
