"""The parts of pre-norm transformer blocks, over rows [rows, hidden_size]."""

from dataclasses import dataclass

import torch
from torch import Tensor

from asr.kernels.pages import BlockTable, KVShape, Span, span_tensor, spans_of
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
    """Attention in both directions over one clip, through scratch pages that every layer reuses.

    The clip can be the start of a longer sequence of `total_rows`, whose remaining keys and values are stored.
    """

    def __init__(self, kernels: Kernels, heads: int, head_dim: int, rows: int, total_rows: int) -> None:
        self.kernels = kernels
        layout = kernels.cross_layout(KVShape(1, heads, head_dim))
        self.own_pages = layout.pages_for(rows)
        own = spans_of(range(self.own_pages), layout.rows, 0, rows)
        rest = spans_of(range(layout.pages_for(total_rows)), layout.rows, rows, total_rows)
        self.stored_pages = slice(rest[0].page, None) if rest else slice(0)
        copied = [Span(self.own_pages + index, span.first_row, span.rows) for index, span in enumerate(rest)]
        self.pages = torch.empty(len(own) + len(rest), *layout.shape[1:], dtype=layout.dtype, device=kernels.device)
        self.own_spans = kernels.place(span_tensor(own))
        self.table = BlockTable.of([(rows, own + copied)]).moved(kernels.place)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, stored: Tensor | None = None) -> Tensor:
        self.kernels.write(self.pages, self.own_spans, keys, values)
        if stored is not None:
            self.pages[self.own_pages :] = stored[self.stored_pages]
        return self.kernels.attend(queries, self.pages, self.table)
