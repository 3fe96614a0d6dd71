"""Moving numbers between the host and the logits' device. Only `read_tokens` makes the host wait."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

TopTokens = list[list[tuple[float, int]]]  # for each hypothesis: (log-probability, token), best first


class Picks(NamedTuple):
    """`TopTokens` that are still on the device. Both tensors are [hypotheses, picks]."""

    logprobs: Tensor
    tokens: Tensor


def upload(numbers: Sequence[Any], beside: Tensor, dtype: torch.dtype = torch.int64) -> Tensor:
    """Return the numbers on the device of `beside`. Index with this: given a list, torch would wait for it."""
    return torch.tensor(numbers, dtype=dtype).to(beside.device, non_blocking=True)


def read_tokens(picks: Sequence[Picks]) -> list[TopTokens]:
    """Bring the picks to the host in one transfer. float32 holds any token's number exactly."""
    if picks[0].tokens.is_cpu:
        rows = (zip(each.logprobs.tolist(), each.tokens.tolist(), strict=True) for each in picks)
        return [[list(zip(*row, strict=True)) for row in own] for own in rows]
    pairs = [torch.stack([each.logprobs, each.tokens.float()], dim=2).flatten() for each in picks]
    numbers = (pairs[0] if len(pairs) == 1 else torch.cat(pairs)).tolist()
    unread = zip(numbers[::2], map(int, numbers[1::2]), strict=True)
    shapes = (each.tokens.shape for each in picks)
    return [[list(itertools.islice(unread, count)) for _ in range(rows)] for rows, count in shapes]
