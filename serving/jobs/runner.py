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


class Job(Protocol[Item]):
    max_crashes: int = 0

    def has_room(self, in_progress: Collection[Item]) -> bool:
        """Whether another item may join these."""

    def earlier_crashes(self, item: Item) -> int:
        """How often the item was in progress at a crash before this run."""
        return 0

    async def attempt(self, item: Item) -> None:
        """Run the item, and store its result or its failure. Raises only what would stop every item."""

    async def give_up(self, item: Item, crashes: int) -> None:
        """Store that the item keeps crashing."""
        raise AssertionError("a job that counts crashes must define give_up")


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
        """The items that were in progress when the whole program died go one at a time, to show which is at fault."""
        crashes = job.earlier_crashes(item)
        if not crashes:
            return await job.attempt(item)
        suspects.add(asyncio.current_task())
        async with self._suspects_turn:
            await (job.attempt(item) if crashes < job.max_crashes else job.give_up(item, crashes))
