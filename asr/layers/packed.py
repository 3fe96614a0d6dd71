"""Attention over texts that lie end to end. Each text sees only itself, and nothing is kept after the step."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


class PackedAttention:
    """Queries, keys and values are [tokens, heads, head_dim], and the result is [tokens, heads * head_dim]."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = list(lengths)

    def bidirectional_attention(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return self._attend(queries, keys, values, causal=False)

    def self_attention(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return self._attend(queries, keys, values, causal=True)

    def _attend(self, *projected: Tensor, causal: bool) -> Tensor:
        by_text = (each[None].transpose(1, 2).split(self.lengths, dim=2) for each in projected)
        attended = [
            F.scaled_dot_product_attention(queries, keys, values, is_causal=causal, enable_gqa=True)[0].transpose(0, 1)
            for queries, keys, values in zip(*by_text, strict=True)  # each [1, heads, tokens, head_dim]
        ]
        return torch.cat(attended).flatten(1)
