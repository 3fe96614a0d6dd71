"""The parts of pre-norm transformer blocks, over rows [rows, hidden_size]."""

from dataclasses import dataclass

import torch
from torch import Tensor

from asr.kernels.pages import BlockTable, KVShape, Repeated, span_tensor, spans_of
from asr.kernels.reference import Activation, Kernels, Norm
from asr.layers.weights import Linear


@dataclass
class FeedForward:
    norm: Norm
    up: Linear
    down: Linear
    activation: Activation = "gelu"

    def __call__(self, rows: Tensor) -> Tensor:
        return self.down(self.up(rows, self.norm, self.activation), residual=rows)


@dataclass
class SelfAttention:
    norm: Norm
    query_key_value: Linear
    out: Linear
    heads: int

    def project(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each [rows, heads, head_dim]."""
        return self.query_key_value(rows, self.norm).view(rows.shape[0], 3, self.heads, -1).unbind(1)


@dataclass
class CrossAttention:
    norm: Norm
    query: Linear
    key_value: Linear
    out: Linear
    heads: int

    def project_audio(self, audio_rows: Tensor) -> tuple[Tensor, ...]:
        """Return keys and values, each [rows, heads, head_dim]."""
        return self.key_value(audio_rows).view(audio_rows.shape[0], 2, self.heads, -1).unbind(1)


class EncoderAttention:
    """Attention in both directions over one clip, through scratch pages that every layer reuses."""

    def __init__(self, kernels: Kernels, heads: int, head_dim: int, rows: int, repeated: Repeated) -> None:
        self.kernels = kernels
        layout = kernels.cross_layout(KVShape(1, heads, head_dim))
        pages = range(layout.pages_for(rows))
        self.pages = torch.empty(len(pages), *layout.shape[1:], dtype=layout.dtype, device=kernels.device)
        self.slots = kernels.place(span_tensor(spans_of(pages, layout.rows, 0, rows)))
        self.table = BlockTable.of([(rows, repeated.spans(pages, layout.rows, rows))]).moved(kernels.place)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        self.kernels.write(self.pages, self.slots, keys, values)
        return self.kernels.attend(queries, self.pages, self.table)
