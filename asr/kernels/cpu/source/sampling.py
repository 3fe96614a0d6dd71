"""From a row of logits to its likeliest tokens: the token mask, the log-softmax and top-k, while it is in the cache."""

import math
from typing import Any

import numpy as np

from asr.kernels.cpu.source.intrinsics import Floats, Longs, at_address, export, inline
from asr.kernels.cpu.source.thread_pool import parallel_for
from asr.kernels.cpu.source.vectors import LANES, between, exp2, load, maximum, reduce_max, reduce_sum, splat, store
from asr.kernels.layout import MASK_FIELDS

NEVER = np.float32(-np.inf)
LOG2_E = np.float32(math.log2(math.e))
LN_2, SQRT_2 = math.log(2), math.sqrt(2)


@inline
def _next_logits(logits: Floats, at: int, stop: int) -> Any:
    vector = load(logits + at, stop - at)
    return vector if at + LANES <= stop else between(vector, 0, stop - at, NEVER)


@inline
def _forbid(logits: Floats, start: int, stop: int) -> None:
    for at in range(start, stop, LANES):
        store(logits + at, splat(NEVER), stop - at)


@inline
def _largest(logits: Floats, start: int, stop: int) -> Any:
    largest = splat(NEVER)
    for at in range(start, stop, LANES):
        largest = maximum(largest, _next_logits(logits, at, stop))
    return reduce_max(largest)


@inline
def _mass(logits: Floats, start: int, stop: int, peak: Any) -> Any:
    """Return the sum of exp(logit - peak), which is NaN if any term is."""
    masses = splat(0)
    for at in range(start, stop, LANES):
        masses = masses + exp2((_next_logits(logits, at, stop) - peak) * LOG2_E)
    return reduce_sum(masses)


@inline
def _log(mass: Any) -> Any:
    """Return the natural logarithm of a number from 1 up. The kernels call no C library."""
    rest, halvings = np.float64(mass), 0
    while rest > SQRT_2 and halvings < 64:
        rest, halvings = rest / 2, halvings + 1
    z = (rest - 1) / (rest + 1)
    square = z * z
    atanh = z * (1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9))))
    return np.float32(2 * atanh + halvings * LN_2)


@inline
def _apply_mask(logits: Floats, vocab_size: int, mask: Longs) -> None:
    suppressed = at_address(mask[0], np.int64)
    for index in range(mask[1]):
        if 0 <= suppressed[index] < vocab_size:
            logits[suppressed[index]] = NEVER
    for field in range(4, MASK_FIELDS, 2):
        _forbid(logits, mask[field], min(mask[field + 1], vocab_size))
    start, stop = mask[2], min(mask[3], vocab_size)
    if start < stop:
        best_other = max(_largest(logits, 0, start), _largest(logits, stop, vocab_size))
        if _largest(logits, start, stop) > best_other or _mass(logits, start, stop, best_other) > 1:
            _forbid(logits, 0, start)
            _forbid(logits, stop, vocab_size)


@inline
def _top_k(logits: Floats, vocab_size: int, count: int, values: Floats, tokens: Longs) -> None:
    """Sort the highest logits into `values`. Few vectors hold one that beats the worst so far."""
    _forbid(values, 0, count)
    for place in range(count):
        tokens[place] = 0
    for at in range(0, vocab_size, LANES):
        if reduce_max(_next_logits(logits, at, vocab_size)) <= values[count - 1]:
            continue
        for token in range(at, min(at + LANES, vocab_size)):
            if logits[token] > values[count - 1]:
                place = count - 1
                while place and logits[token] > values[place - 1]:
                    values[place], tokens[place] = values[place - 1], tokens[place - 1]
                    place -= 1
                values[place], tokens[place] = logits[token], token


@inline
def _row_task(row: int, source: tuple, masks: Longs, picks: tuple) -> None:
    all_logits, row_stride, vocab_size = source
    count, all_values, all_tokens = picks
    logits, values = all_logits + row * row_stride, all_values + row * count
    _apply_mask(logits, vocab_size, masks + row * MASK_FIELDS)
    _top_k(logits, vocab_size, count, values, all_tokens + row * count)
    peak = values[0]
    log_mass = _log(_mass(logits, 0, vocab_size, peak))
    for at in range(0, vocab_size, LANES):
        store(logits + at, load(logits + at, vocab_size - at) - peak - log_mass, vocab_size - at)
    for place in range(count):
        values[place] = values[place] - peak - log_mass


@export
def top_logprobs(
    thread_pool: Longs,
    logits: Floats,  # [rows, vocab_size]
    row_stride: int,
    rows: int,
    vocab_size: int,
    masks: Longs,  # [rows, MASK_FIELDS]
    count: int,
    values: Floats,  # [rows, count]
    tokens: Longs,
) -> None:
    parallel_for(thread_pool, _row_task, rows, ((logits, row_stride, vocab_size), masks, (count, values, tokens)))
