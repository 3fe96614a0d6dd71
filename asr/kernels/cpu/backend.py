"""The kernel interface on a CPU, in float32 and in int8."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from asr.kernels.attention import PagedAttention
from asr.kernels.cpu import arguments
from asr.kernels.cpu.buffer import ReusedBuffer
from asr.kernels.cpu.native import Library, ThreadPool
from asr.kernels.cpu.quantising import quantise_weights
from asr.kernels.cpu.target import Target
from asr.kernels.layout import CROSS_PAGE_ROWS, ROW_SCALE_BYTES, TILE_ROWS, int8_head_offsets
from asr.kernels.masks import TokenMask
from asr.kernels.pages import BlockTable, KVShape, PageLayout
from asr.kernels.reference import (
    ACTIVATIONS,
    Activation,
    DecoderLayers,
    DecoderLayerWeights,
    Filters,
    Kernels,
    Matrix,
    Norm,
)
from asr.kernels.relative_attention import RelativePositions

MANY_QUERIES = 32  # from here on, gathering float pages for torch's matrix products beats reading them in place
MOST_RELATIVE_ROWS = 768  # whose scores fit on any thread's stack


class FloatKernels(Kernels):
    """Matrix products with tiled weights, and attention that reads pages in place. For one thread at a time."""

    def __init__(self, target: Target, compiled: bytes, threads: int, lender: "FloatKernels | None" = None) -> None:
        """A `lender`, which the same thread uses, shares its machine code and its workers until it is closed."""
        self.name = f"{'int8' if self.quantised else 'float32'}-{target.name}"
        self._lanes = target.lanes
        self._tiles_floats = "avx2" in target.features  # elsewhere torch's float32 product is faster, or may be
        self._has_own_pool = lender is None
        self._thread_pool: ThreadPool = lender._thread_pool if lender else ThreadPool(Library(compiled), threads - 1)
        self._native = self._thread_pool.library.kernels

    def close(self) -> None:
        if self._has_own_pool:
            self._thread_pool.close()

    def pack(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        if not self._tiles_floats:
            return super().pack(weight, bias)
        whole, left_over = divmod(len(weight), self._lanes)
        tiles = weight.new_empty(whole + bool(left_over), weight.shape[1], self._lanes)
        tiles[:whole] = weight[: whole * self._lanes].unflatten(0, (whole, self._lanes)).mT
        tiles[whole:] = F.pad(weight[whole * self._lanes :].T, (0, self._lanes - left_over))
        return tiles, bias.contiguous()

    def linear(
        self,
        rows: Tensor,
        matrix: Matrix,
        norm: Norm | None = None,
        activation: Activation = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        if not self._tiles_floats:
            return super().linear(rows, matrix, norm, activation, residual)
        if activation:  # torch's, which are exact
            out = ACTIVATIONS[activation](self.linear(rows, matrix, norm))
            return out if residual is None else out.add_(residual)
        rows = norm(rows) if norm else rows
        count, inputs = rows.shape
        assert inputs == matrix.weight.shape[1]
        out = torch.empty(count, matrix.outputs)
        product = matrix.weight.data_ptr(), matrix.bias.data_ptr(), matrix.outputs
        added = arguments.of_residual(residual, out)
        self._native["float_linear"](
            self._thread_pool.wake(), *arguments.of_rows(rows), count, inputs, *product, *added, out.data_ptr()
        )
        return out

    def write(self, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor) -> None:
        self._write("write_float", pages.dtype == torch.float16, pages, spans, keys, values)

    def _write(
        self, kernel: str, first_argument: int, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor
    ) -> None:
        assert keys.stride() == values.stride()
        place = *arguments.of_pages(pages), spans.data_ptr(), spans.shape[0]
        self._native[kernel](first_argument, *place, keys.data_ptr(), *arguments.of_rows(values), keys.shape[2])

    def attend(self, queries: Tensor, pages: Tensor, block_table: BlockTable) -> Tensor:
        if block_table.max_queries >= MANY_QUERIES and not block_table.causal:
            return super().attend(queries, pages, block_table)
        return self._attend(
            "attend_float", queries, pages, block_table, block_table.causal, pages.dtype == torch.float16
        )

    def _attend(self, kernel: str, queries: Tensor, pages: Tensor, block_table: BlockTable, *settings: int) -> Tensor:
        count, heads, head_dim = queries.shape
        out = torch.empty(count, heads * head_dim)
        source = *arguments.of_rows(queries), heads, head_dim
        self._native[kernel](
            self._thread_pool.wake(),
            *source,
            *arguments.of_pages(pages),
            *arguments.of_block_table(block_table),
            *settings,
            out.data_ptr(),
        )
        return out

    def attend_relative(
        self, queries: Tensor, keys: Tensor, values: Tensor, positions: RelativePositions, is_padding: Tensor | None
    ) -> Tensor:
        clips, rows, heads, head_dim = queries.shape
        if clips > 1 or rows > MOST_RELATIVE_ROWS:
            return super().attend_relative(queries, keys, values, positions, is_padding)
        assert queries.stride() == keys.stride() == values.stride() and all(each.is_contiguous() for each in positions)
        out = torch.empty(rows, heads * head_dim)
        source = queries.data_ptr(), keys.data_ptr(), *arguments.of_rows(values[0]), rows, heads, head_dim
        distances = positions.distances.data_ptr(), positions.distances.dtype == torch.float16
        biases = positions.content_bias.data_ptr(), positions.distance_bias.data_ptr()
        self._native["attend_relative"](self._thread_pool.wake(), *source, *distances, *biases, out.data_ptr())
        return out

    def convolve_gated(self, halves: Tensor, filters: Filters, activation: Activation) -> Tensor:
        if len(halves) > 1:
            return super().convolve_gated(halves, filters, activation)
        rows, (tap_count, channels) = halves.shape[1], filters.taps.shape
        assert halves.is_contiguous() and halves.shape[2] == 2 * channels
        out = torch.empty(rows, channels)
        source = halves.data_ptr(), rows, channels, *arguments.of_filters(filters), tap_count
        code = arguments.ACTIVATION_CODES[activation]
        self._native["convolve_gated"](self._thread_pool.wake(), *source, code, out.data_ptr())
        return out

    def halve(
        self, maps: Tensor, first: Filters, activation: Activation = None, second: Filters | None = None
    ) -> Tensor:
        maps, factor, channels = maps.contiguous(), 4 if second else 2, first.taps.shape[2]
        out = torch.empty(-(-maps.shape[0] // factor), -(-maps.shape[1] // factor), channels)
        filters = *arguments.of_filters(first), *(arguments.of_filters(second) if second else (0, 0))
        result = arguments.ACTIVATION_CODES[activation], len(out), channels, out.data_ptr()
        self._native["halve"](self._thread_pool.wake(), maps.data_ptr(), *maps.shape, *filters, *result)
        return out

    def top_logprobs(self, logits: Tensor, masks: Sequence[TokenMask], count: int) -> tuple[Tensor, Tensor]:
        rows, vocab_size = logits.shape
        assert len(masks) == rows and all(mask.suppressed.dtype == torch.int64 for mask in masks)
        table = np.array(
            [(mask.suppressed.data_ptr(), mask.suppressed.numel(), *mask.bounds) for mask in masks], np.int64
        )
        values, tokens = torch.empty(rows, count), torch.empty(rows, count, dtype=torch.int64)
        source = *arguments.of_rows(logits), rows, vocab_size, table.ctypes.data
        self._native["top_logprobs"](self._thread_pool.wake(), *source, count, values.data_ptr(), tokens.data_ptr())
        return values, tokens


class Int8Kernels(FloatKernels):
    """Weights with a scale per output, activations with a scale and an offset per row, and int8 cross pages."""

    quantised = True

    def __init__(self, target: Target, compiled: bytes, threads: int, lender: FloatKernels | None = None) -> None:
        super().__init__(target, compiled, threads, lender)
        self._has_narrow_sums = target.has_narrow_sums
        self._scratch = torch.empty(0, dtype=torch.uint8)
        self._large_output = ReusedBuffer()

    def _padded(self, count: int) -> int:
        return -(-count // self._lanes) * self._lanes

    def pack(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        extra_outputs, extra_inputs = (self._padded(size) - size for size in weight.shape)
        quantised, scales, sums = quantise_weights(weight, self._has_narrow_sums)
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
        out = self._large_output.empty(count, matrix.outputs)
        self._native["linear"](
            self._thread_pool.wake(),
            *arguments.of_rows(rows),
            count,
            inputs,
            *((norm.gain.data_ptr(), norm.shift.data_ptr(), norm.epsilon) if norm else (0, 0, 0.0)),
            self._scratch_for(count, depth),
            matrix.weight.data_ptr(),
            matrix.bias.data_ptr(),
            matrix.outputs,
            arguments.ACTIVATION_CODES[activation],
            *arguments.of_residual(residual, out),
            out.data_ptr(),
        )
        return out

    def normalise(self, rows: Tensor, norm: Norm) -> Tensor:
        out = torch.empty(rows.shape)
        parameters = norm.gain.data_ptr(), norm.shift.data_ptr(), norm.epsilon
        self._native["normalise"](*arguments.of_rows(rows), *rows.shape, *parameters, out.data_ptr())
        return out

    def step_lstm(self, gates: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        sequences, size = cells.shape
        assert gates.is_contiguous() and gates.shape == (sequences, 4 * size)
        hidden, next_cells = torch.empty(sequences, size), torch.empty(sequences, size)
        source = gates.data_ptr(), *arguments.of_rows(cells), sequences, size
        self._native["step_lstm"](*source, hidden.data_ptr(), next_cells.data_ptr())
        return hidden, next_cells

    def _scratch_for(self, rows: int, depth: int) -> int:
        """Return the address of room for this many quantised rows."""
        scratch_bytes = (rows + TILE_ROWS) * (depth + ROW_SCALE_BYTES)
        if self._scratch.shape[0] < scratch_bytes:
            self._scratch = torch.empty(scratch_bytes, dtype=torch.uint8)
        return self._scratch.data_ptr()

    def decoder_layers(self, layers: Sequence[DecoderLayerWeights], heads: int) -> DecoderLayers:
        width = layers[0].down.matrix.outputs
        assert all(
            (each.query_key_value.matrix.outputs, each.cross_query.matrix.outputs) == (3 * width, width)
            for each in layers
        )
        table = [
            arguments.of_projection(projection, (layer.up if projection is layer.down else layer.down).matrix.outputs)
            for layer in layers
            for projection in layer
        ]
        widest = max(projection.matrix.outputs for layer in layers for projection in layer)
        return partial(self._run_layers, torch.tensor(table), heads, widest)

    def _run_layers(
        self, projections: Tensor, heads: int, widest: int, embeddings: Tensor, attention: PagedAttention
    ) -> Tensor:
        own, cross, slots = attention.self_block_table, attention.cross_block_table, attention.new_slots
        assert cross
        (tokens, width), layers = embeddings.shape, len(attention.self_pages)
        assert len(projections) == layers * len(DecoderLayerWeights._fields)
        hidden = embeddings.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        activations = torch.empty(tokens * (widest + width))
        attention.cross_queries = torch.empty(layers, tokens, heads, width // heads)
        self._native["decoder_layers"](
            self._thread_pool.wake(),
            projections.data_ptr(),
            layers,
            hidden.data_ptr(),
            tokens,
            width,
            self._scratch_for(tokens, self._padded(widest)),
            activations.data_ptr(),
            attention.cross_queries.data_ptr(),
            attention.self_pages[0].dtype == torch.float16,
            *arguments.of_layered_pages(attention.self_pages),
            slots.data_ptr(),
            slots.shape[0],
            *arguments.of_block_table(own),
            *arguments.of_layered_pages(attention.cross_pages),
            *arguments.of_block_table(cross),
            cross.max_queries,
        )
        return hidden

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
            [keys[i, first : first + rows, :head_dim] for i, (_, first, rows, _) in enumerate(spans.tolist())]
        )

    def attend(self, queries: Tensor, pages: Tensor, block_table: BlockTable) -> Tensor:
        if pages.dtype == torch.uint8:
            assert not block_table.causal
            return self._attend("attend_int8", queries, pages, block_table, block_table.max_queries)
        return super().attend(queries, pages, block_table)
