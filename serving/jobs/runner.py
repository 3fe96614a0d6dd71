"""Running a job's items a few at a time, for `transcribe batch` and for the server's batches.

This bounds what is fetched ahead, and finds the item behind a crash. Which of the recordings in progress run is up to
the transcriber's admission policy, and where the results are stored is up to the job.
"""

import asyncio
from collections.abc import Collection, Iterable
from typing import Protocol, TypeVar

ITEMS_AT_ONCE = 32  # short files must be many to fill the engine's batch

Item = TypeVar("Item", contravariant=True)
T = TypeVar("T")


class CrashError(Exception):
    """The process that ran an item has died. Any item in progress may be at fault."""


class Job(Protocol[Item]):
    max_crashes: int

    def has_room(self, in_progress: Collection[Item]) -> bool:
        """Whether another item may join these."""

    def earlier_crashes(self, item: Item) -> int:
        """How often the item was in progress at a crash before this run."""
        return 0

    async def attempt(self, item: Item) -> None:
        """Run the item, and store its result or its failure. Raises CrashError, or what would stop every item."""

    async def give_up(self, item: Item, crashes: int, last: CrashError | None) -> None:
        """Store that the item keeps crashing."""


class JobRunner:
    """Runs any number of jobs that share an engine, on one event loop."""

    def __init__(self) -> None:
        self._suspects_turn = asyncio.Lock()

    async def run(self, job: Job[T], items: Iterable[T]) -> None:
        """Run every item, starting the next whenever there is room. The first error cancels the rest."""
        upcoming = iter(items)
        running: dict[asyncio.Task[None], T] = {}
        suspects: set[object] = set()  # of `running`. No new item starts beside them
        ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()  # in order, since one failure can cause others
        try:
            while True:
                while not suspects and job.has_room(running.values()) and (item := next(upcoming, None)) is not None:
                    task = asyncio.create_task(self._run_item(job, item, suspects))
                    task.add_done_callback(ended.put_nowait)
                    running[task] = item
                if not running:
                    return
                task = await ended.get()
                task.result()
                del running[task]
                suspects.discard(task)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _run_item(self, job: Job[T], item: T, suspects: set[object]) -> None:
        """After a crash, the items that were in progress go one at a time, to show which is at fault."""
        crashes, last = job.earlier_crashes(item), None
        if not crashes:
            try:
                return await job.attempt(item)
            except CrashError as crash:
                crashes, last = 1, crash
        suspects.add(asyncio.current_task())
        async with self._suspects_turn:
            while crashes < job.max_crashes:
                try:
                    return await job.attempt(item)
                except CrashError as crash:
                    crashes, last = crashes + 1, crash
        await job.give_up(item, crashes, last)
