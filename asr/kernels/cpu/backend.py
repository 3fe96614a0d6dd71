"""The kernel interface on a CPU, in float32 and in int8."""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.kernels.cpu.native import Crew, Library
from asr.kernels.cpu.target import Target
from asr.kernels.pages import CROSS_PAGE_ROWS, KVShape, PageLayout, Table
from asr.kernels.reference import Kernels, Matrix, Norm

MANY_QUERIES = 32  # from here on, gathering float pages for torch's matrix products beats reading them in place


def _rows(tensor: Tensor) -> tuple[int, int]:
    """The address and row stride of float32 [rows, ..., width]. Only the rows may lie apart."""
    strides = tensor.stride()
    assert tensor.dtype == torch.float32 and strides[-1] == 1
    assert len(strides) == 2 or tensor.shape[1] == 1 or strides[1] == tensor.shape[2]
    return tensor.data_ptr(), strides[0]


def _pool(pages: Tensor) -> tuple[int, int, int, int]:
    """The address, page stride, head stride and head count of one layer's pages."""
    head_axis = 1 if pages.dtype == torch.uint8 else 2
    return pages.data_ptr(), pages.stride(0), pages.stride(head_axis), pages.shape[head_axis]


def _table(table: Table) -> tuple[int, int, int]:
    return table.groups.data_ptr(), table.groups.shape[0], table.spans.data_ptr()


class FloatKernels(Kernels):
    """torch's matrix products, with attention that reads pages in place. For one thread at a time."""

    def __init__(self, target: Target, compiled: bytes, threads: int) -> None:
        library = Library(compiled)
        self.name = f"{'int8' if self.quantised else 'float32'}-{target.name}"
        self._lanes = target.lanes
        self._native = library.kernels
        self._crew = Crew(library, helpers=threads - 1)

    def close(self) -> None:
        self._crew.close()

    def write(self, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor) -> None:
        self._write("write_float", pages.dtype == torch.float16, pages, spans, keys, values)

    def _write(
        self, kernel: str, first_argument: int, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor
    ) -> None:
        assert keys.stride() == values.stride()
        place = *_pool(pages), spans.data_ptr(), spans.shape[0]
        self._native[kernel](first_argument, *place, keys.data_ptr(), *_rows(values), keys.shape[2])

    def attend(self, queries: Tensor, pages: Tensor, table: Table) -> Tensor:
        if table.most_queries >= MANY_QUERIES and not table.causal:
            return super().attend(queries, pages, table)
        return self._attend("attend_float", queries, pages, table, table.causal, pages.dtype == torch.float16)

    def _attend(self, kernel: str, queries: Tensor, pages: Tensor, table: Table, *settings: int) -> Tensor:
        count, heads, head_dim = queries.shape
        out = torch.empty(count, heads * head_dim)
        source = *_rows(queries), heads, head_dim
        self._native[kernel](self._crew.board(), *source, *_pool(pages), *_table(table), *settings, out.data_ptr())
        return out


class Int8Kernels(FloatKernels):
    """Weights with a scale per output, activations with a scale and an offset per row, and int8 cross pages."""

    quantised = True

    def __init__(self, target: Target, compiled: bytes, threads: int) -> None:
        super().__init__(target, compiled, threads)
        self._codes = torch.empty(0, dtype=torch.uint8)

    def _padded(self, count: int) -> int:
        return -(-count // self._lanes) * self._lanes

    def pack(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        extra_outputs, extra_inputs = (self._padded(size) - size for size in weight.shape)
        scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=1e-20) / 127
        codes, sums = torch.empty_like(weight, dtype=torch.int8), torch.empty_like(scales)
        for start in range(0, len(weight), 1024):  # in pieces, to need no second float copy of a large matrix
            piece = slice(start, start + 1024)
            rounded = (weight[piece] / scales[piece, None]).round_()
            codes[piece], sums[piece] = rounded, rounded.sum(1)
        codes = F.pad(codes, (0, extra_inputs, 0, extra_outputs))
        strips = codes.view(-1, self._lanes, codes.shape[1] // 4, 4).transpose(1, 2)  # [strips, depth / 4, lanes, 4]
        columns = F.pad(torch.stack([scales, sums, bias]), (0, extra_outputs)).view(3, -1, self._lanes)
        return strips.contiguous(), columns.transpose(0, 1).contiguous()

    def linear(
        self, rows: Tensor, matrix: Matrix, norm: Norm | None = None, gelu: bool = False, residual: Tensor | None = None
    ) -> Tensor:
        count, inputs = rows.shape
        depth = matrix.weight.shape[1] * 4
        assert 0 <= depth - inputs < self._lanes
        assert residual is None or (residual.is_contiguous() and residual.shape == (count, matrix.outputs))
        scratch_bytes = (count + 6) * (depth + 64)
        if self._codes.shape[0] < scratch_bytes:
            self._codes = torch.empty(scratch_bytes, dtype=torch.uint8)
        out = torch.empty(count, matrix.outputs)
        self._native["linear"](
            self._crew.board(),
            *_rows(rows),
            count,
            inputs,
            *((norm.gain.data_ptr(), norm.shift.data_ptr(), norm.epsilon) if norm else (0, 0, 0.0)),
            self._codes.data_ptr(),
            matrix.weight.data_ptr(),
            matrix.bias.data_ptr(),
            matrix.outputs,
            gelu,
            0 if residual is None else residual.data_ptr(),
            out.data_ptr(),
        )
        return out

    def self_layout(self, kv: KVShape, float16_safe: bool = True) -> PageLayout:
        layout = super().self_layout(kv)
        return PageLayout(layout.rows, layout.shape, torch.float16) if float16_safe else layout

    def cross_layout(self, kv: KVShape) -> PageLayout:
        depth = self._padded(kv.head_dim)
        head_bytes = 2 * CROSS_PAGE_ROWS * depth + 4 * 2 * (CROSS_PAGE_ROWS + depth)  # see source/int8_pages.py
        return PageLayout(CROSS_PAGE_ROWS, (kv.layers, kv.heads, head_bytes), torch.uint8)

    def write(self, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor) -> None:
        if pages.dtype == torch.uint8:
            self._write("write_int8", self._crew.board(), pages, spans, keys, values)
        else:
            super().write(pages, spans, keys, values)

    def read_keys(self, pages: Tensor, spans: Tensor, head: int, head_dim: int) -> Tensor:
        depth, page_rows = self._padded(head_dim), CROSS_PAGE_ROWS
        heads = pages[spans[:, 0], head]  # [spans, bytes]
        strips = heads[:, : page_rows * depth].view(torch.int8).unflatten(1, (-1, depth // 4, self._lanes, 4))
        codes = strips.transpose(2, 3).reshape(-1, page_rows, depth)
        figures = heads[:, 2 * page_rows * depth :].view(torch.float32)
        scales, _, centre, _ = figures.split([page_rows, page_rows, depth, depth], dim=1)
        keys = codes * scales[:, :, None] + centre[:, None]
        return torch.cat(
            [keys[i, first : first + rows, :head_dim] for i, (_, first, rows) in enumerate(spans.tolist())]
        )

    def attend(self, queries: Tensor, pages: Tensor, table: Table) -> Tensor:
        if pages.dtype == torch.uint8:
            assert not table.causal
            return self._attend("attend_int8", queries, pages, table, table.most_queries)
        return super().attend(queries, pages, table)
