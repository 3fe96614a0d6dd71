"""Running a model that pools. Its inputs are read whole and once, so they need no pages."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from asr.contract.pooling import PackedTexts
from asr.core.errors import ModelError
from asr.engine.requests import PoolTexts, TextTokens
from asr.engine.sizes import Limits
from asr.kernels.reference import Kernels


class Share(NamedTuple):
    """A request's share of a step: its next few inputs."""

    request: PoolTexts
    inputs: Sequence[TextTokens]


def share_out(requests: Sequence[PoolTexts], limits: Limits) -> Iterator[Share]:
    """As many inputs as fit a step, in order. One that is longer than a step has a step to itself."""
    tokens = sequences = 0
    for request in requests:
        taken = []
        for text in request.inputs[len(request.outputs) : len(request.outputs) + limits.sequences - sequences]:
            if tokens and tokens + len(text.ids) > limits.step_tokens:
                break
            taken.append(text)
            tokens += len(text.ids)
        if taken:
            sequences += len(taken)
            yield Share(request, taken)


def pool(batch: Sequence[Share], kernels: Kernels) -> list[list[np.ndarray]]:
    """Each share's outputs. The requests are left alone, so a step that fails can be run again."""
    model, texts = batch[0].request.model, _pack([text for share in batch for text in share.inputs], kernels)
    hidden = iter(model.forward(texts).split(texts.lengths))
    pooled = [model.pool(request.task, [next(hidden) for _ in inputs]) for request, inputs in batch]
    # Copies, since a view would keep the whole step's hidden states alive.
    outputs = [[output.numpy(force=True).copy() for output in share] for share in pooled]
    if not all(np.isfinite(output).all() for share in outputs for output in share):
        raise ModelError("the model's outputs are not finite")
    return outputs


def _pack(inputs: Sequence[TextTokens], kernels: Kernels) -> PackedTexts:
    rows = [np.stack([text.ids, text.type_ids, np.arange(len(text.ids))]) for text in inputs]
    ids, type_ids, positions = kernels.upload(torch.from_numpy(np.concatenate(rows, axis=1, dtype=np.int64)))
    return PackedTexts(ids, type_ids, positions, [len(text.ids) for text in inputs])
