"""Running the items of a job a few at a time, for `transcribe batch` and for the server's batches.

This bounds what is fetched ahead. Which of those recordings run is up to the transcriber's admission policy.
"""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterable
from typing import Any, TypeVar

ITEMS_AT_ONCE = 32  # short files must be many to fill the engine's batch

T = TypeVar("T")


async def run_items(
    items: Iterable[T], run: Callable[[T], Coroutine[Any, Any, None]], has_room: Callable[[Collection[T]], bool]
) -> None:
    """Run every item, starting the next whenever those in progress leave room. The first error cancels the rest."""
    upcoming = iter(items)
    running: dict[asyncio.Task[None], T] = {}
    ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()  # in order, since one failure can cause others
    try:
        while True:
            while has_room(running.values()) and (item := next(upcoming, None)) is not None:
                task = asyncio.create_task(run(item))
                task.add_done_callback(ended.put_nowait)
                running[task] = item
            if not running:
                return
            task = await ended.get()
            task.result()
            del running[task]
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
