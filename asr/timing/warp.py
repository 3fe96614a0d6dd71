"""From cross-attention [heads, tokens, rows] to the row at which each token begins, by dynamic time warping."""

import numpy as np
import torch
from torch import Tensor

SMOOTHING_ROWS = 7


def share_out_rows(scores: Tensor, positions: slice) -> np.ndarray:
    """Return the first row of each of `positions`. Sharing each row out among them finds the closest borders."""
    weights = torch.zeros_like(scores[0, positions])
    for head in scores[:, positions]:  # one at a time: there may be hundreds
        weights += head.softmax(1)
    return dtw(-(weights / weights.norm(dim=0).clamp(min=1e-30)).double().numpy())


def follow_attention(scores: Tensor, positions: slice) -> np.ndarray:
    """Return the first row of each of `positions`, with openai-whisper's normalising and smoothing."""
    total = np.zeros(scores[0, positions].shape, np.float32)
    # In NumPy, since torch would wake its threads for each small step, and take cores from the engine.
    for head in scores.numpy():  # one at a time: there may be hundreds
        weights = np.exp(head - head.max(1, keepdims=True))
        weights /= weights.sum(1, keepdims=True)
        spread = weights.std(0, dtype=np.float64).clip(min=1e-30).astype(np.float32)
        total += _running_median((weights[positions] - weights.mean(0)) / spread)
    return dtw(-total.astype(np.float64) / len(scores))


def _running_median(weights: np.ndarray) -> np.ndarray:
    half = SMOOTHING_ROWS // 2
    if weights.shape[1] <= half:
        return weights
    padded = np.pad(weights, ((0, 0), (half, half)), mode="reflect")
    shifted = [padded[:, shift : shift + weights.shape[1]] for shift in range(SMOOTHING_ROWS)]
    # Bubble the largest to the end until the middle one is in place. `median` takes ten times as long.
    for done in range(half + 1):
        for index in range(SMOOTHING_ROWS - 1 - done):
            left, right = shifted[index : index + 2]
            shifted[index : index + 2] = np.minimum(left, right), np.maximum(left, right)
    return shifted[half]


def dtw(costs: np.ndarray) -> np.ndarray:
    """Dynamic time warping of [tokens, rows]: each token's first row on the cheapest path from corner to corner."""
    tokens, rows = costs.shape
    totals = np.full((tokens + 1, rows + 1), np.inf)
    totals[0, 0] = 0
    for token, cost in enumerate(costs):
        # A path enters the token's line at some row, and then runs along it: a running minimum finds the best entry.
        entries, along = np.minimum(totals[token, :-1], totals[token, 1:]) + cost, np.cumsum(cost)
        totals[token + 1, 1:] = along + np.minimum.accumulate(entries - along)

    first_rows = np.zeros(tokens, dtype=np.int64)
    token, row = tokens, rows
    while token:
        first_rows[token - 1] = row - 1
        _, token, row = min(
            (totals[step], *step) for step in ((token - 1, row - 1), (token - 1, row), (token, row - 1))
        )
    return first_rows
