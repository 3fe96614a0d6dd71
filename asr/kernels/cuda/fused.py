"""The kernel interface on a GPU, with attention in Triton."""

import torch
import triton
from torch import Tensor

from asr.kernels.attention import PagedAttention
from asr.kernels.cuda import paged
from asr.kernels.cuda.backend import GpuKernels
from asr.kernels.cuda.graphs import CudaGraphRunner
from asr.kernels.pages import BlockTable
from asr.kernels.reference import DecoderStep

BUSY_PROGRAMS = 512  # a few for each multiprocessor of a large card
PIPELINE_STAGES = 2  # more would need more shared memory than smaller cards have


def _dimensions(head_dim: int) -> dict[str, int]:
    return {"HEAD_DIM": head_dim, "WIDE_DIM": max(16, 1 << (head_dim - 1).bit_length())}


def _rows(heads: Tensor, dtype: torch.dtype) -> Tensor:
    """[rows, heads, head_dim] -> [rows, heads * head_dim]. Only the rows may lie apart."""
    rows = heads.flatten(1).to(dtype)
    assert rows.stride(1) == 1
    return rows


class TritonKernels(GpuKernels):
    """Triton's kernels. Attention with fewer than `busy_programs` is split over its length, to fill the card."""

    kind = "triton"
    tables_on_device = True

    def __init__(self, device: torch.device, dtype: torch.dtype, busy_programs: int = BUSY_PROGRAMS) -> None:
        super().__init__(device, dtype)
        self.busy_programs = busy_programs

    def capture_graphs(
        self, step: DecoderStep, attention: PagedAttention, max_sequences: int, max_spans: int
    ) -> CudaGraphRunner:
        return CudaGraphRunner(step, attention, max_sequences, max_spans)

    def write(self, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor) -> None:
        _, _, kv_heads, page_rows, head_dim = pages.shape
        keys, values = _rows(keys, pages.dtype), _rows(values, pages.dtype)
        strides = pages.stride(0), keys.stride(0), values.stride(0)
        paged.write[len(spans), kv_heads](pages, spans, keys, values, *strides, page_rows, **_dimensions(head_dim))

    def attend(self, queries: Tensor, pages: Tensor, block_table: BlockTable) -> Tensor:
        (count, heads, head_dim), (_, _, kv_heads, page_rows, _) = queries.shape, pages.shape
        queries, shared_heads, groups = _rows(queries, pages.dtype), heads // kv_heads, len(block_table.groups)
        tiles = triton.cdiv(block_table.max_queries * shared_heads, paged.TILE_QUERIES.value)
        splits = min(max(1, self.busy_programs // (groups * kv_heads * tiles)), paged.MAX_SPLITS.value)
        out = queries.new_empty(count, heads * head_dim)
        parts = queries.new_empty((count, heads, splits, head_dim + 1) if splits > 1 else 1, dtype=torch.float32)
        tensors = out, parts, queries, pages, block_table.groups, block_table.spans
        numbers = queries.stride(0), pages.stride(0), shared_heads, int(block_table.causal), splits, page_rows
        grid = groups * splits, kv_heads, tiles
        paged.attend[grid](*tensors, *numbers, **_dimensions(head_dim), num_stages=PIPELINE_STAGES)
        if splits > 1:
            paged.join[(count * heads,)](out, parts, splits, **_dimensions(head_dim))
        return out
