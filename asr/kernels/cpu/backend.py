"""The kernel interface on a CPU, in float32 and in int8."""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.kernels.cpu.native import Library, ThreadPool
from asr.kernels.cpu.target import Target
from asr.kernels.layout import CROSS_PAGE_ROWS, GELU, ROW_SCALE_BYTES, SILU, TILE_ROWS, int8_head_offsets
from asr.kernels.pages import BlockTable, KVShape, PageLayout
from asr.kernels.reference import Activation, Kernels, Matrix, Norm

ACTIVATION_CODES = {None: 0, "gelu": GELU, "silu": SILU}
MANY_QUERIES = 32  # from here on, gathering float pages for torch's matrix products beats reading them in place


def _rows(tensor: Tensor) -> tuple[int, int]:
    """Return the address and row stride of float32 [rows, ..., width]. Only the rows may lie apart."""
    strides = tensor.stride()
    assert tensor.dtype == torch.float32 and strides[-1] == 1
    assert len(strides) == 2 or tensor.shape[1] == 1 or strides[1] == tensor.shape[2]
    return tensor.data_ptr(), strides[0]


def _page_arguments(pages: Tensor) -> tuple[int, int, int, int]:
    """Return the address, page stride, head stride and head count of one layer's pages."""
    head_axis = 1 if pages.dtype == torch.uint8 else 2
    return pages.data_ptr(), pages.stride(0), pages.stride(head_axis), pages.shape[head_axis]


def _block_table(block_table: BlockTable) -> tuple[int, int, int]:
    return block_table.groups.data_ptr(), block_table.groups.shape[0], block_table.spans.data_ptr()


class FloatKernels(Kernels):
    """torch's matrix products, with attention that reads pages in place. For one thread at a time."""

    def __init__(self, target: Target, compiled: bytes, threads: int) -> None:
        library = Library(compiled)
        self.name = f"{'int8' if self.quantised else 'float32'}-{target.name}"
        self._lanes = target.lanes
        self._native = library.kernels
        self._thread_pool = ThreadPool(library, workers=threads - 1)

    def close(self) -> None:
        self._thread_pool.close()

    def write(self, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor) -> None:
        self._write("write_float", pages.dtype == torch.float16, pages, spans, keys, values)

    def _write(
        self, kernel: str, first_argument: int, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor
    ) -> None:
        assert keys.stride() == values.stride()
        place = *_page_arguments(pages), spans.data_ptr(), spans.shape[0]
        self._native[kernel](first_argument, *place, keys.data_ptr(), *_rows(values), keys.shape[2])

    def attend(self, queries: Tensor, pages: Tensor, block_table: BlockTable) -> Tensor:
        if block_table.max_queries >= MANY_QUERIES and not block_table.causal:
            return super().attend(queries, pages, block_table)
        return self._attend(
            "attend_float", queries, pages, block_table, block_table.causal, pages.dtype == torch.float16
        )

    def _attend(self, kernel: str, queries: Tensor, pages: Tensor, block_table: BlockTable, *settings: int) -> Tensor:
        count, heads, head_dim = queries.shape
        out = torch.empty(count, heads * head_dim)
        source = *_rows(queries), heads, head_dim
        self._native[kernel](
            self._thread_pool.wake(),
            *source,
            *_page_arguments(pages),
            *_block_table(block_table),
            *settings,
            out.data_ptr(),
        )
        return out


class Int8Kernels(FloatKernels):
    """Weights with a scale per output, activations with a scale and an offset per row, and int8 cross pages."""

    quantised = True

    def __init__(self, target: Target, compiled: bytes, threads: int) -> None:
        super().__init__(target, compiled, threads)
        self._max_weight = target.max_weight
        self._scratch = torch.empty(0, dtype=torch.uint8)

    def _padded(self, count: int) -> int:
        return -(-count // self._lanes) * self._lanes

    def pack(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        extra_outputs, extra_inputs = (self._padded(size) - size for size in weight.shape)
        scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=1e-20) / self._max_weight
        quantised, sums = torch.empty_like(weight, dtype=torch.int8), torch.empty_like(scales)
        for start in range(0, len(weight), 1024):  # in pieces, to need no second float copy of a large matrix
            piece = slice(start, start + 1024)
            rounded = (weight[piece] / scales[piece, None]).round_()
            quantised[piece], sums[piece] = rounded, rounded.sum(1)
        quantised = F.pad(quantised, (0, extra_inputs, 0, extra_outputs))
        tiles = quantised.view(-1, self._lanes, quantised.shape[1] // 4, 4).transpose(
            1, 2
        )  # [tiles, depth / 4, lanes, 4]
        columns = F.pad(torch.stack([scales, sums, bias]), (0, extra_outputs)).view(3, -1, self._lanes)
        return tiles.contiguous(), columns.transpose(0, 1).contiguous()

    def linear(
        self,
        rows: Tensor,
        matrix: Matrix,
        norm: Norm | None = None,
        activation: Activation = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        count, inputs = rows.shape
        depth = matrix.weight.shape[1] * 4
        assert 0 <= depth - inputs < self._lanes
        assert residual is None or (residual.is_contiguous() and residual.shape == (count, matrix.outputs))
        scratch_bytes = (count + TILE_ROWS) * (depth + ROW_SCALE_BYTES)
        if self._scratch.shape[0] < scratch_bytes:
            self._scratch = torch.empty(scratch_bytes, dtype=torch.uint8)
        out = torch.empty(count, matrix.outputs)
        self._native["linear"](
            self._thread_pool.wake(),
            *_rows(rows),
            count,
            inputs,
            *((norm.gain.data_ptr(), norm.shift.data_ptr(), norm.epsilon) if norm else (0, 0, 0.0)),
            self._scratch.data_ptr(),
            matrix.weight.data_ptr(),
            matrix.bias.data_ptr(),
            matrix.outputs,
            ACTIVATION_CODES[activation],
            0 if residual is None else residual.data_ptr(),
            out.data_ptr(),
        )
        return out

    def self_layout(self, kv: KVShape, float16_safe: bool = True) -> PageLayout:
        layout = super().self_layout(kv)
        return PageLayout(layout.rows, layout.shape, torch.float16) if float16_safe else layout

    def cross_layout(self, kv: KVShape) -> PageLayout:
        head_bytes = int8_head_offsets(self._padded(kv.head_dim))[-1]
        return PageLayout(CROSS_PAGE_ROWS, (kv.layers, kv.heads, head_bytes), torch.uint8)

    def write(self, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor) -> None:
        if pages.dtype == torch.uint8:
            self._write("write_int8", self._thread_pool.wake(), pages, spans, keys, values)
        else:
            super().write(pages, spans, keys, values)

    def read_keys(self, pages: Tensor, spans: Tensor, head: int, head_dim: int) -> Tensor:
        depth = self._padded(head_dim)
        heads = pages[spans[:, 0], head]  # [spans, bytes]
        tiles, _, scales, _, centre, _ = heads.tensor_split(int8_head_offsets(depth)[:-1], dim=1)
        tiles = tiles.view(torch.int8).unflatten(1, (-1, depth // 4, self._lanes, 4))
        quantised = tiles.transpose(2, 3).reshape(-1, CROSS_PAGE_ROWS, depth)
        keys = quantised * scales.view(torch.float32)[:, :, None] + centre.view(torch.float32)[:, None]
        return torch.cat(
            [keys[i, first : first + rows, :head_dim] for i, (_, first, rows) in enumerate(spans.tolist())]
        )

    def attend(self, queries: Tensor, pages: Tensor, block_table: BlockTable) -> Tensor:
        if pages.dtype == torch.uint8:
            assert not block_table.causal
            return self._attend("attend_int8", queries, pages, block_table, block_table.max_queries)
        return super().attend(queries, pages, block_table)
