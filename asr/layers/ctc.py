"""Forced alignment: where known tokens lie among the rows of a CTC head's output."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor


def align(scores: Tensor, tokens: Sequence[int], blank: int) -> list[range] | None:
    """Return the rows that each token fills on the likeliest path, or None if the tokens do not fit.

    `scores` is [rows, classes]. Logits do as well as log-probabilities, since every path crosses every row once.
    """
    # A path walks through the states blank, token, blank, ..., blank. It may skip a blank between different tokens.
    labels = np.full(2 * len(tokens) + 1, blank)
    labels[1::2] = tokens
    skip_cost = np.where(labels[2:] != labels[:-2], 0, -np.inf)
    emissions = scores.numpy()[:, labels]  # [rows, states]

    best = np.full(len(labels), -np.inf)
    best[0] = 0
    arrivals = np.full((3, len(labels)), -np.inf)  # by how many states the path advances
    advances = np.empty(emissions.shape, dtype=np.int8)
    for row, emission in enumerate(emissions):
        arrivals[0], arrivals[1, 1:], arrivals[2, 2:] = best, best[:-1], best[:-2] + skip_cost
        advances[row] = arrivals.argmax(0)
        best = arrivals.max(0) + emission

    state = max(range(len(labels))[-2:], key=lambda last: best[last])
    if not np.isfinite(best[state]):
        return None
    path = np.empty(len(emissions), dtype=np.int64)
    for row in reversed(range(len(emissions))):
        path[row] = state
        state -= int(advances[row, state])
    edges = np.searchsorted(path, np.arange(1, len(labels))).reshape(-1, 2)  # the row at which each state is reached
    return [range(first, stop) for first, stop in edges.tolist()]
