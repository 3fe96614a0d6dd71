"""Decoder steps padded to a few fixed shapes, so that a GPU can run each from a recorded graph."""

import gc
import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from asr.contract.network import Decoder
from asr.kernels.cuda.graphs import Graph, Recorder
from asr.kernels.pages import Table
from asr.kernels.step import PagedAttention

log = logging.getLogger("sayso")

STEP_TOKENS = (2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384)  # all even, which keeps `Inputs` aligned
MOST_SEQUENCE_TOKENS = 16  # a fixed step spreads its work by sequences, so a long prompt is better run eagerly


class Inputs(NamedTuple):
    """Views of one buffer, which reaches the device in one copy. Zeros are padding: they read and write no page."""

    input_ids: Tensor
    positions: Tensor
    new_rows: Tensor
    self_groups: Tensor
    cross_groups: Tensor
    spans: Tensor  # of both tables

    @staticmethod
    def length(tokens: int, spans: int) -> int:
        return (1 + 1 + 3 + 4 + 4) * tokens + 3 * spans

    @classmethod
    def within(cls, buffer: Tensor, tokens: int) -> "Inputs":
        sizes = [tokens, tokens, 3 * tokens, 4 * tokens, 4 * tokens]
        ids, positions, new_rows, own, cross, spans = buffer.split([*sizes, len(buffer) - sum(sizes)])
        return cls(ids, positions, new_rows.view(-1, 3), own.view(-1, 4), cross.view(-1, 4), spans.view(-1, 3))


class FixedSteps:
    """`pools` is any step's attention, for its kernels and pages. A token's tables have up to `most_spans` spans."""

    def __init__(self, decoder: Decoder, pools: PagedAttention, most_sequences: int, most_spans: int) -> None:
        self.decoder, self.pools = decoder, pools
        sizes = [tokens for tokens in STEP_TOKENS if tokens < 2 * most_sequences]  # with room for a few prompts
        length = Inputs.length(sizes[-1], sizes[-1] * most_spans)
        self.buffer = torch.zeros(length, dtype=torch.int64, device=pools.kernels.device)
        self.steps: dict[int, Graph] = {}
        gc.collect()  # an old graph that was freed during a recording would spoil it
        try:
            recorder = Recorder()
            for tokens in reversed(sizes):
                inputs = Inputs.within(self.buffer[: Inputs.length(tokens, tokens * most_spans)], tokens)
                self.steps[tokens] = recorder.record(partial(self._forward, inputs))
        except RuntimeError as error:
            log.warning("CUDA graphs cannot be recorded, so decoding is slower: %r", error)
            self.steps.clear()

    def run(self, input_ids: Tensor, positions: Tensor, attention: PagedAttention) -> Tensor | None:
        """The hidden states of a step whose tensors are on the host, or None if no fixed shape suits it."""
        count, own, cross = len(input_ids), attention.self_table, attention.cross_table
        tokens = min((tokens for tokens in self.steps if tokens >= count), default=None)
        if tokens is None or own.most_queries > MOST_SEQUENCE_TOKENS:
            return None
        spans = torch.cat([own.spans, cross.spans]) if cross else own.spans
        buffer = torch.zeros(Inputs.length(tokens, len(spans)), dtype=torch.int64)
        inputs = Inputs.within(buffer, tokens)
        cross_groups = cross.groups + torch.tensor([0, 0, len(own.spans), 0]) if cross else own.groups[:0]
        for part, filling in zip(
            inputs, (input_ids, positions, attention.new_rows, own.groups, cross_groups, spans), strict=True
        ):
            part[: len(filling)] = filling
        self.buffer[: len(buffer)].copy_(buffer, non_blocking=True)
        return self.steps[tokens]()[:count]

    def _forward(self, inputs: Inputs) -> Tensor:
        attention = replace(
            self.pools,
            new_rows=inputs.new_rows,
            self_table=Table(inputs.self_groups, inputs.spans, most_queries=1, causal=True),
            cross_table=Table(inputs.cross_groups, inputs.spans, most_queries=1, causal=False),
            cross_queries={},
        )
        embeddings = self.decoder.embed_input_ids(inputs.input_ids, inputs.positions, None)
        return self.decoder.forward(embeddings, inputs.positions, attention)
