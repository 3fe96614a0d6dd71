"""Attention with relative positions in plain torch. As in Transformer-XL, a query meets each key and its distance."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK_QUERIES = 128  # queries scored at once: keeps the scores small, and spares the distances that they cannot have


class RelativePositions(NamedTuple):
    distances: Tensor  # [2 * rows - 1, heads, head_dim]: for each query row minus key row, greatest first
    content_bias: Tensor  # [heads, head_dim], added to a query for the keys
    distance_bias: Tensor  # the same for the distances


def attend_relative(
    queries: Tensor, keys: Tensor, values: Tensor, positions: RelativePositions, is_padding: Tensor | None
) -> Tensor:
    clips, count, heads, head_dim = queries.shape
    queries, keys, values, distances = (
        each.transpose(-3, -2)  # [clips, heads, rows, head_dim]
        for each in (queries, keys, values, positions.distances.float())
    )
    content_queries = queries + positions.content_bias[:, None]
    distance_queries = (queries + positions.distance_bias[:, None]) * head_dim**-0.5
    attended = content_queries.new_empty(clips, count, heads, head_dim)
    for start in range(0, count, BLOCK_QUERIES):
        stop = min(start + BLOCK_QUERIES, count)
        scores = _by_key(distance_queries[:, :, start:stop] @ distances[:, count - stop : 2 * count - 1 - start].mT)
        if is_padding is not None:
            scores = scores.masked_fill(is_padding[:, None, None], -torch.inf)
        block = F.scaled_dot_product_attention(content_queries[:, :, start:stop], keys, values, attn_mask=scores)
        attended[:, start:stop] = block.transpose(1, 2)
    return attended.view(clips * count, -1)


def _by_key(scores: Tensor) -> Tensor:
    """[clips, heads, queries, distances] -> [..., keys]. Each query's keys start a column before the last one's."""
    clips, heads, queries, distances = scores.shape
    strides = (heads * queries * distances, queries * distances, distances - 1, 1)
    by_key = scores.contiguous().as_strided((clips, heads, queries, distances - queries + 1), strides, queries - 1)
    # CUDA's attention needs a mask that starts aligned.
    return by_key if scores.is_cpu else by_key.clone(memory_format=torch.contiguous_format)
