"""Running the models whose inputs are read whole and once, so that they need no pages."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from asr.contract.pooling import PackedTexts, PoolingFamily
from asr.core.errors import ModelError
from asr.engine.requests import PoolingRequest, Request, ScheduledRequest, TextTokens
from asr.engine.runners.base import Runner
from asr.engine.sizes import Limits
from asr.kernels.reference import Kernels


class PoolingRunner(Runner):
    """An embedder, a classifier or a reranker."""

    model: PoolingFamily

    @classmethod
    def worst_case(cls, model: PoolingFamily, kernels: Kernels, limits: Limits) -> tuple[list[list[Request]], int]:
        """Return the longest input, and then the most inputs."""
        task, longest = next(iter(model.capabilities.tasks)), model.capabilities.max_tokens
        rounds: list[list[Request]] = []
        for tokens in (longest, min(longest, max(1, limits.step_tokens // limits.sequences))):
            text = TextTokens(np.zeros(tokens, np.int32), np.zeros(tokens, np.int8))
            rounds.append([PoolingRequest(model, task, [text] * max(1, limits.step_tokens // tokens))])
        return rounds, 0

    def execute(self, batch: list[ScheduledRequest]) -> None:
        texts = self._pack([text for request, count in batch for text in request.next_inputs(count)])
        hidden = iter(self.model.forward(texts).split(texts.lengths))
        outputs = []
        for request, count in batch:
            pooled = self.model.pool(request.task, [next(hidden) for _ in range(count)])
            # Copies, since a view would keep the whole step's hidden states alive.
            outputs.append([output.numpy(force=True).copy() for output in pooled])
        if not all(np.isfinite(output).all() for own in outputs for output in own):
            raise ModelError("the model's outputs are not finite")
        for (request, _), own in zip(batch, outputs, strict=True):
            request.output += own
            request.is_done = len(request.output) == len(request.inputs)

    def _pack(self, inputs: Sequence[TextTokens]) -> PackedTexts:
        columns = [np.stack([text.ids, text.type_ids, np.arange(len(text.ids))]) for text in inputs]
        packed = torch.from_numpy(np.concatenate(columns, axis=1, dtype=np.int64))
        ids, type_ids, positions = self.kernels.upload(packed)
        return PackedTexts(ids, type_ids, positions, [len(text.ids) for text in inputs])


class SpeakerRunner(Runner):
    """The networks of diarization load when first needed, and then take their memory from the arena."""

    def execute(self, batch: list[ScheduledRequest]) -> None:
        """Run the batches side by side, which is faster than several threads on each."""
        with ThreadPoolExecutor(len(batch), "sayso-speakers") as pool:
            futures = [pool.submit(getattr(self.model, request.task), request.excerpts) for request, _ in batch]
        outputs = [future.result() for future in futures]
        for (request, _), output in zip(batch, outputs, strict=True):
            request.output, request.is_done = output, True
