"""Token masks: the logit rules of one sequence's next token, as data that any back end can apply."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from asr.kernels.layout import FORBIDDEN_RANGES

PAST_ALL_TOKENS = 2**31


class TokenMask(NamedTuple):
    suppressed: Tensor  # forbidden tokens, on the host. Masks that share this tensor apply it in one call
    forbidden: Sequence[range] = ()
    favoured: range = range(0)  # if these together are likelier than any one other token, all others are forbidden

    @property
    def bounds(self) -> list[int]:
        """The start and stop of the favoured range, and then of `FORBIDDEN_RANGES` forbidden ones."""
        assert len(self.forbidden) <= FORBIDDEN_RANGES
        bounds = [bound for each in (self.favoured, *self.forbidden) for bound in (each.start, each.stop)]
        return bounds + [0, 0] * (FORBIDDEN_RANGES - len(self.forbidden))


def apply_masks(logits: Tensor, masks: Sequence[TokenMask]) -> None:
    """Set each row's forbidden logits to minus infinity, in place. On a GPU, this never waits for the device."""
    first_row = 0
    for _, neighbours in groupby(masks, lambda mask: id(mask.suppressed)):
        same = list(neighbours)
        suppressed = same[0].suppressed.to(logits.device, non_blocking=True)
        logits[first_row : first_row + len(same)].index_fill_(1, suppressed, -torch.inf)
        first_row += len(same)

    ranges = max(len(mask.forbidden) for mask in masks)
    has_favoured = any(mask.favoured for mask in masks)
    if not (ranges or has_favoured):
        return
    bounds = torch.tensor([mask.bounds[: 2 + 2 * ranges] for mask in masks]).to(logits.device, non_blocking=True)
    tokens = torch.arange(logits.shape[1], device=logits.device)
    within = (tokens >= bounds[:, ::2, None]) & (tokens < bounds[:, 1::2, None])  # [rows, 1 + ranges, vocabulary]
    logits.masked_fill_(within[:, 1:].any(1), -torch.inf)
    if has_favoured:
        favoured, others = within[:, 0], ~within[:, 0]
        together = logits.masked_fill(others, -torch.inf).logsumexp(1, keepdim=True)
        best_other = logits.masked_fill(favoured, -torch.inf).amax(1, keepdim=True)
        logits.masked_fill_(others & (together > best_other), -torch.inf)
