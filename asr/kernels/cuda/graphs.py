"""Decoder steps padded to a few sizes, each captured once as a CUDA graph and then run with a single launch."""

import gc
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from asr.core.errors import ModelError
from asr.kernels.attention import PagedAttention
from asr.kernels.layout import GROUP_FIELDS, SPAN_FIELDS
from asr.kernels.pages import BlockTable
from asr.kernels.reference import DecoderStep

CAPTURE_SIZES = (2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384)  # in tokens. All even, which keeps `Inputs` aligned
MAX_SEQUENCE_TOKENS = 16  # a graph spreads its work by sequences, so a long prompt is better run eagerly
_TOKEN_FIELDS = (1, 1, SPAN_FIELDS, GROUP_FIELDS, GROUP_FIELDS)  # of `Inputs`, for each token


class Inputs(NamedTuple):
    """Views of one buffer, which reaches the device in one copy. Zeros are padding: they read and write no page."""

    input_ids: Tensor
    positions: Tensor
    new_slots: Tensor
    self_groups: Tensor
    cross_groups: Tensor
    spans: Tensor  # of both block tables

    @staticmethod
    def length(tokens: int, spans: int) -> int:
        return sum(_TOKEN_FIELDS) * tokens + SPAN_FIELDS * spans

    @classmethod
    def within(cls, buffer: Tensor, tokens: int) -> "Inputs":
        sizes = [fields * tokens for fields in _TOKEN_FIELDS]
        ids, positions, *tables, spans = buffer.split([*sizes, len(buffer) - sum(sizes)])
        new_slots, self_groups, cross_groups = (table.view(tokens, -1) for table in tables)
        return cls(ids, positions, new_slots, self_groups, cross_groups, spans.view(-1, SPAN_FIELDS))


class CudaGraphRunner:
    """See `Kernels.capture_graphs`. `step` must never wait for the device."""

    def __init__(self, step: DecoderStep, attention: PagedAttention, max_sequences: int, max_spans: int) -> None:
        sizes = [tokens for tokens in CAPTURE_SIZES if tokens < 2 * max_sequences]  # with room for a few prompts
        length = Inputs.length(sizes[-1], sizes[-1] * max_spans)
        self.buffer = torch.zeros(length, dtype=torch.int64, device=attention.kernels.device)
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}  # by size, each with its output
        gc.collect()  # an old graph that was freed during a capture would spoil it
        try:
            # Freeing a graph frees the cuBLAS workspace of the stream that it was captured on, so none is shared.
            self._memory_pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
            for tokens in reversed(sizes):  # the graphs share their memory, so the largest goes first
                inputs = Inputs.within(self.buffer[: Inputs.length(tokens, tokens * max_spans)], tokens)
                self.graphs[tokens] = self._capture(step, inputs, attention)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            # After a failed capture, torch's allocator and generator may still be capturing, so nothing can go on.
            raise ModelError(f"CUDA graphs cannot be recorded ({error}); use --enforce-eager") from error

    def __call__(self, input_ids: Tensor, positions: Tensor, attention: PagedAttention) -> Tensor | None:
        """Replay a step and return its hidden states, which hold until the next replay. None if no graph suits it."""
        own, cross = attention.self_block_table, attention.cross_block_table
        size = min((size for size in self.graphs if size >= len(input_ids)), default=None)
        if size is None or own.max_queries > MAX_SEQUENCE_TOKENS:
            return None
        spans = torch.cat([own.spans, cross.spans]) if cross else own.spans
        cross_groups = cross.groups + torch.tensor([0, 0, len(own.spans), 0]) if cross else own.groups[:0]
        buffer = torch.zeros(Inputs.length(size, len(spans)), dtype=torch.int64)
        contents = Inputs(input_ids, positions, attention.new_slots, own.groups, cross_groups, spans)
        for padded, content in zip(Inputs.within(buffer, size), contents, strict=True):
            padded[: len(content)] = content
        self.buffer[: len(buffer)].copy_(buffer, non_blocking=True)
        graph, hidden = self.graphs[size]
        graph.replay()
        return hidden[: len(input_ids)]

    @torch.inference_mode()
    def _capture(
        self, step: DecoderStep, inputs: Inputs, attention: PagedAttention
    ) -> tuple["torch.cuda.CUDAGraph", Tensor]:
        attention = replace(
            attention,
            new_slots=inputs.new_slots,
            self_block_table=BlockTable(inputs.self_groups, inputs.spans, max_queries=1, causal=True),
            cross_block_table=BlockTable(inputs.cross_groups, inputs.spans, max_queries=1, causal=False),
            cross_queries={},
        )
        # Compiling cannot be captured. It runs on the default stream, so that ours gets its workspace from our pool.
        step(inputs.input_ids, inputs.positions, attention)
        graph = torch.cuda.CUDAGraph()
        with (
            torch.cuda.stream(self._stream),  # puts the default stream back after a capture that failed
            torch.cuda.graph(graph, pool=self._memory_pool, stream=self._stream, capture_error_mode="thread_local"),
        ):
            hidden = step(inputs.input_ids, inputs.positions, attention)
        return graph, hidden
