"""When each token is spoken."""

import asyncio
from functools import partial
from itertools import pairwise

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.engine.requests import Encode, Score
from asr.pipeline.attempt import Attempt
from asr.pipeline.task import Task
from asr.pipeline.words import spell_words

SMOOTHING_ROWS = 7
PADDING_SAMPLES = SAMPLE_RATE // 2


async def without_guessed_ending(task: Task, attempt: Attempt) -> Attempt:
    """Where audio breaks off in mid-sentence, Whisper finishes the sentence. Those words align with the padding."""
    if not (attempt.may_run_on and task.model.alignment_probe(attempt.instruction)):
        return attempt
    words = spell_words(attempt.spellings, 0, attempt.loop_index or len(attempt.spellings))
    times = await time_tokens(task, attempt, [index for word in words for index in word.tokens], PADDING_SAMPLES)
    guessed = [word for word in words[1:] if times and times[word.spoken[0]][0] >= attempt.window.seconds]
    if not guessed:
        return attempt
    trimmed = attempt.before(guessed[0].tokens[0])
    # A loop or a token limit that was reached in the padding is harmless. One that left speech uncovered is not.
    return trimmed if attempt.hypothesis.ended or not trimmed.gaps() else attempt


async def time_tokens(
    task: Task, attempt: Attempt, indices: list[int], padding_samples: int = 0
) -> dict[int, tuple[float, float]] | None:
    """The start and end of these text tokens, in seconds within the window. None if they cannot be aligned."""
    tokens = [attempt.hypothesis.tokens[index] for index in indices]
    if probe := task.model.alignment_probe(attempt.instruction):
        scores = await task.ask(Score(attempt.clip, probe.before + tokens + probe.after, heads=probe.heads))
        rows = max(1, (len(attempt.window.samples) + padding_samples) // probe.row_samples)
        # Each position looks at the audio of the token that it predicts, so the first is the last of `before`.
        positions = slice(len(probe.before) - 1, len(probe.before) + len(tokens))
        first_rows = await asyncio.to_thread(follow_attention, scores.attention[:, :, :rows], positions)
        starts = (first_rows * probe.row_samples / SAMPLE_RATE).tolist()
        times = list(pairwise(starts))
    else:
        times = await task.ask(Encode(attempt.clip, partial(task.model.time_tokens, tokens=tokens)))
    return None if times is None else dict(zip(indices, times, strict=True))


def follow_attention(scores: Tensor, positions: slice) -> np.ndarray:
    """[heads, tokens, rows] -> the row at which the attention of each of `positions` begins."""
    total = scores.new_zeros(scores[0, positions].shape)
    for head in scores:  # one at a time: there may be hundreds
        weights = head.softmax(1)
        spread = weights.std(0, correction=0).clamp(min=1e-30)
        total += _running_median(((weights - weights.mean(0)) / spread)[positions])
    return warp(-total.double().numpy() / len(scores))


def _running_median(weights: Tensor) -> Tensor:
    half = SMOOTHING_ROWS // 2
    if weights.shape[1] <= half:
        return weights
    padded = F.pad(weights[None], (half, half), mode="reflect")[0]
    shifted = [padded[:, shift : shift + weights.shape[1]] for shift in range(SMOOTHING_ROWS)]
    # Bubble the largest to the end until the middle one is in place. `median` takes ten times as long.
    for done in range(half + 1):
        for index in range(SMOOTHING_ROWS - 1 - done):
            left, right = shifted[index : index + 2]
            shifted[index : index + 2] = left.minimum(right), left.maximum(right)
    return shifted[half]


def warp(costs: np.ndarray) -> np.ndarray:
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
