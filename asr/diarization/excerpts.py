"""Running a network over excerpts of a recording, several batches at a time, in level memory."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from asr.audio import Recording

BATCH_SAMPLES = 160_000

T = TypeVar("T")
Bounds = tuple[int, int]  # the first and stop sample
Batch = dict[Bounds, np.ndarray]


async def map_excerpts(
    function: Callable[[np.ndarray], Awaitable[Sequence[T]]],
    recording: Recording,
    wanted: Iterable[Bounds],
    at_once: int,
) -> dict[Bounds, T]:
    """Return what `function`, given [excerpts, samples], says of each excerpt. `wanted` is in order of start."""
    batches = _batches(_excerpts(recording, wanted))
    results: dict[Bounds, T] = {}

    async def run(batch: Batch) -> None:
        results.update(zip(batch, await function(np.stack(list(batch.values()))), strict=True))

    running: deque[asyncio.Future[None]] = deque()
    try:
        while batch := await asyncio.shield(reading := asyncio.ensure_future(asyncio.to_thread(next, batches, {}))):
            running.append(asyncio.ensure_future(run(batch)))
            if len(running) > at_once:
                await running.popleft()
        await asyncio.gather(*running)
    finally:
        recording.stop_reading()
        for each in running:
            each.cancel()
        await asyncio.gather(reading, *running, return_exceptions=True)  # the file is not to close under its reader
        recording.close()
    return results


def _excerpts(recording: Recording, wanted: Iterable[Bounds]) -> Iterator[tuple[Bounds, np.ndarray]]:
    """Yield the excerpts up to the first that passes the recording's end, which is padded."""
    blocks = recording.blocks()
    held, held_from = np.zeros(0, np.float32), 0
    for first, stop in wanted:
        while held_from + len(held) < stop and (block := next(blocks, None)) is not None:
            dropped = min(first - held_from, len(held))
            held, held_from = np.concatenate([held[dropped:], block]), held_from + dropped
        samples = held[first - held_from : stop - held_from]
        yield (first, stop), np.pad(samples, (0, stop - first - len(samples)))
        if len(samples) < stop - first:
            return


def _batches(excerpts: Iterable[tuple[Bounds, np.ndarray]]) -> Iterator[Batch]:
    by_length: defaultdict[int, Batch] = defaultdict(dict)
    for bounds, samples in excerpts:
        by_length[len(samples)][bounds] = samples
        if len(by_length[len(samples)]) * len(samples) > BATCH_SAMPLES:
            yield by_length.pop(len(samples))
    yield from by_length.values()
