"""The admission policy of every front door: what counts as long, and how many recordings and windows run at once.

Once a window is admitted, the engine's scheduler decides when it runs.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from asr.core.threads import Priority, PriorityName

if TYPE_CHECKING:
    from asr.engine.sizes import Limits

LONG_SECONDS = 60.0  # a longer recording gives way to shorter ones
LONG_BYTES = 10**6  # for a file that does not state its length: about a minute from a browser
# Of the active recordings, so that long ones never shut out short ones. A few fill the engine's batch, and in a crash
# a job loses all of its own.
LONG_SHARE = 1 / 4
LONG_JOB_SHARE = 1 / 8
SEQUENCES_PER_WINDOW = 4  # on a CPU, a window counts for this many of the engine's: more windows decode no faster
LOOKAHEAD_BATCHES = 1.5
PAUSED_READER_SECONDS = 1.0


class Slot:
    """A recording's place among the active ones."""

    def __init__(self, limits: Sequence[asyncio.Semaphore]) -> None:
        self._limits = limits
        self._held: list[asyncio.Semaphore] = []

    @property
    def is_free(self) -> bool:
        return not any(limit.locked() for limit in self._limits)

    async def acquire(self) -> None:
        for limit in self._limits[len(self._held) :]:
            await limit.acquire()
            self._held.append(limit)

    def release(self) -> None:
        while self._held:
            self._held.pop().release()

    @asynccontextmanager
    async def waiting_for_reader(self) -> AsyncIterator[None]:
        """Give the place up while the reader pauses. It may be waiting for another recording, which needs one."""
        timer = asyncio.get_running_loop().call_later(PAUSED_READER_SECONDS, self.release)
        try:
            yield
        finally:
            timer.cancel()
        await self.acquire()


class Slots:
    """Jobs have limits of their own, so that they never hold a place that a request needs. Live turns have none."""

    def __init__(self, max_active: int) -> None:
        def share_of_active(share: float) -> asyncio.Semaphore:
            return asyncio.Semaphore(max(1, int(max_active * share)))

        self._requests, self._long_requests = share_of_active(1), share_of_active(LONG_SHARE)
        self._jobs, self._long_jobs = share_of_active(1), share_of_active(LONG_JOB_SHARE)

    def slot(self, priority: Priority, is_long: bool) -> Slot:
        if priority is Priority.LIVE:
            return Slot([])
        if priority is Priority.JOB:
            return Slot([self._long_jobs, self._jobs] if is_long else [self._jobs])
        return Slot([self._long_requests, self._requests] if is_long else [self._requests])


class Admission(Slots):
    """The places of one engine's recordings, and of their windows."""

    def __init__(self, max_active: int, limits: "Limits") -> None:
        super().__init__(max_active)
        batches_encoder = limits.encoder_clips > 1
        windows = limits.sequences if batches_encoder else limits.sequences // SEQUENCES_PER_WINDOW
        self.decoding_windows = {priority: asyncio.Semaphore(windows) for priority in Priority}
        # Of one channel, cut but not yet read. So a slow reader pauses decoding.
        self.lookahead_windows = int(LOOKAHEAD_BATCHES * windows)


def priority_of(given: PriorityName | None, is_long: bool) -> Priority:
    return Priority[(given or ("long" if is_long else "short")).upper()]
