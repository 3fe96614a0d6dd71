"""The kernel interface, and its plain implementation in torch: what every other back end is tested against."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.kernels.pages import CROSS_PAGE_ROWS, SELF_PAGE_ROWS, KVShape, PageLayout, Table


class Matrix(NamedTuple):
    """A linear layer's weight and bias, in whatever form the back end that packed them multiplies fastest."""

    weight: Tensor
    bias: Tensor
    outputs: int
    feeds_attention: bool = False  # only `write` and `attend` read its products, so they need not be float32


class Norm(NamedTuple):
    """A layer norm's parameters."""

    gain: Tensor
    shift: Tensor
    epsilon: float

    def __call__(self, rows: Tensor) -> Tensor:
        return F.layer_norm(rows, self.gain.shape, self.gain, self.shift, self.epsilon)


class Kernels:
    """Rows are float32, except that those of a GELU and of attention may be in `dtype`, for the next product.

    `pages` is always one layer of a pool: [pages, *layout.shape[1:]].
    """

    name = "reference"
    quantised = False
    on_gpu = False
    device = torch.device("cpu")
    dtype = torch.float32  # of matrices and pages, unless they are quantised
    tables_on_device = False  # if so, `write` and `attend` do the same on the host whatever the tables hold

    def close(self) -> None:
        """Stop any threads of the back end."""

    def upload(self, tensor: Tensor) -> Tensor:
        """A host tensor on the device, without waiting for the device's earlier work."""
        return tensor

    def place(self, tensor: Tensor) -> Tensor:
        """Spans or a table's tensor, where `write` and `attend` read them."""
        return self.upload(tensor) if self.tables_on_device else tensor

    def synchronise(self) -> None:
        """Wait for the device. Raises if it has failed."""

    def pack(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """A `Matrix`'s weight and bias, from [outputs, inputs] and [outputs]."""
        return weight, bias

    def linear(
        self, rows: Tensor, matrix: Matrix, norm: Norm | None = None, gelu: bool = False, residual: Tensor | None = None
    ) -> Tensor:
        """[rows, inputs] -> [rows, outputs]: norm, product, GELU and residual, in that order."""
        out = F.linear(norm(rows) if norm else rows, matrix.weight, matrix.bias)
        if gelu:
            out = F.gelu(out)
        return out if residual is None else out + residual

    def self_layout(self, kv: KVShape, float16_safe: bool = True) -> PageLayout:
        """Pages that are written a row at a time."""
        return PageLayout(SELF_PAGE_ROWS, (kv.layers, 2, kv.heads, SELF_PAGE_ROWS, kv.head_dim), self.dtype)

    def cross_layout(self, kv: KVShape) -> PageLayout:
        """Pages that are written once, from their first row."""
        return PageLayout(CROSS_PAGE_ROWS, (kv.layers, 2, kv.heads, CROSS_PAGE_ROWS, kv.head_dim), self.dtype)

    def write(self, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor) -> None:
        """Store keys and values [rows, heads, head_dim] in `spans`, in order."""
        start = 0
        for page, first_row, rows in spans.tolist():
            for half, source in enumerate((keys, values)):
                pages[page, half, :, first_row : first_row + rows] = source[start : start + rows].transpose(0, 1)
            start += rows

    def read_keys(self, pages: Tensor, spans: Tensor, head: int, head_dim: int) -> Tensor:
        """One head's keys from cross pages: [rows, head_dim]. These `spans` are always on the host."""
        return torch.cat([pages[page, 0, head, first : first + rows] for page, first, rows in spans.tolist()])

    def attend(self, queries: Tensor, pages: Tensor, table: Table) -> Tensor:
        """[queries, heads, head_dim] -> [queries, heads * head_dim]. Neighbouring heads may share a KV head."""
        outputs = []
        for first_query, count, first_span, span_count in table.groups.tolist():
            spans = table.spans[first_span : first_span + span_count].tolist()
            gathered = torch.cat([pages[page, :, :, first : first + rows] for page, first, rows in spans], dim=2)
            keys, values = gathered.float()[:, None]  # each [1, kv heads, rows, head_dim]
            rows = keys.shape[2]
            visible = keys.new_ones(count, rows, dtype=torch.bool).tril(rows - count) if table.causal else None
            group = queries[None, first_query : first_query + count].transpose(1, 2).float()
            attended = F.scaled_dot_product_attention(group, keys, values, attn_mask=visible, enable_gqa=True)
            outputs.append(attended[0].transpose(0, 1).flatten(1))
        return torch.cat(outputs)
