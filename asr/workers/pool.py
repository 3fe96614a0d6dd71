"""Keeping the workers: giving each piece of work to one, replacing those that die, and ending those that are idle."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from asr.core.errors import EngineCrashError, ModelError, SaysoError
from asr.core.threads import Priority
from asr.workers.link import Link, Send
from asr.workers.process import Child, Parent, Place, child_process

log = logging.getLogger("sayso")

MAX_FAILED_STARTS = 3  # in a row, after which no work waits for the engine
RESTART_SECONDS = 30  # between its starts from then on

T = TypeVar("T")


@dataclass(eq=False)
class Claim:
    """A piece of work: a recording, a live session, a lent window or a short call."""

    priority: Priority
    is_lent: bool = False


@dataclass(eq=False)
class Worker:
    """One engine's place, which outlasts its processes."""

    number: int
    place: Place
    load: Callable[[Link], Awaitable[None]]
    link: Link | None = None  # once its models are loaded
    failure: SaysoError | None = None  # if it cannot start
    claims: list[Claim] = field(default_factory=list)
    suspects: list[Claim] = field(default_factory=list)  # what it had when it died, and has yet to try again

    @property
    def is_ready(self) -> bool:
        return bool(self.link and self.link.is_open)

    def takes(self, priority: Priority) -> bool:
        """Whether new work may come. A suspect is to run alone, but holds up nothing more urgent."""
        return self.is_ready and all(priority < each.priority for each in self.suspects)

    def busyness(self, priority: Priority) -> tuple[int, int]:
        """Return how much work would not give way to this priority, and how much there is in all."""
        return sum(each.priority <= priority for each in self.claims), len(self.claims)


class Pool:
    """For one event loop."""

    def __init__(
        self, workers: Sequence[Worker], make_child: Callable[[], Child], unload_seconds: float | None
    ) -> None:
        self.workers = workers
        self.restarts = 0
        self._make_child, self._unload_seconds = make_child, unload_seconds
        self._keepers: dict[Worker, asyncio.Task[None]] = {}  # none while the models are unloaded
        self._users = 0
        self._unloading: asyncio.TimerHandle | None = None
        self._changed = asyncio.Event()

    @property
    def is_alive(self) -> bool:
        return not all(worker.failure for worker in self.workers)

    async def start(self) -> None:
        """Start the workers, or raise why one cannot. The first goes alone, to download and prepare for the others."""
        for group in (self.workers[:1], self.workers[1:]):
            self._keepers |= {worker: asyncio.create_task(self._keep(worker, is_first=True)) for worker in group}
            await self._until(lambda: all(each.link or each.failure for each in self._keepers))
            for failure in filter(None, (worker.failure for worker in group)):
                raise failure
        self._unload_later()

    @asynccontextmanager
    async def least_busy(self, priority: Priority) -> AsyncIterator[Worker]:
        """Hold a worker for work that cannot be done again."""
        with self._in_use():
            worker = await self._until(lambda: self._choose(priority))
            with self._holding(worker.claims, Claim(priority)):
                yield worker

    async def run(self, priority: Priority, attempt: Callable[[Link, bool], Awaitable[T]]) -> T:
        """Run `attempt(link, is_retry)` on the least busy worker. If that dies, run it once more, on its replacement.

        The replacement takes such suspects one at a time. So a second crash shows the culprit, and no other worker
        meets it.
        """
        with self._in_use():
            try:
                async with self.least_busy(priority) as worker:
                    assert worker.link
                    return await attempt(worker.link, False)
            except EngineCrashError:
                pass
            with self._holding(worker.suspects, claim := Claim(priority)):
                heir = await self._until(lambda: self._heir(worker, claim))
                assert heir.link
                with self._holding(heir.claims, claim):
                    return await attempt(heir.link, True)

    async def call(self, priority: Priority, method: str, *arguments: Any) -> Any:
        return await self.run(priority, lambda link, _: link.call(method, *arguments))

    @contextmanager
    def lending(self, owner: Worker, priority: Priority) -> Iterator[Worker]:
        """Hold a worker for a window of the owner's recording: itself, or one that has nothing as urgent of its own."""

        def is_free(worker: Worker) -> bool:
            own = (each for each in worker.claims if not each.is_lent)
            return worker.takes(priority) and not any(Priority.LIVE < each.priority <= priority for each in own)

        worker = min([owner, *filter(is_free, self.workers)], key=lambda each: each.busyness(priority))
        with self._holding(worker.claims, Claim(priority, is_lent=True)):
            yield worker

    def _choose(self, priority: Priority) -> Worker | None:
        if not self.is_alive:
            raise ModelError(f"no engine can start: {self.workers[0].failure}")
        able = (worker for worker in self.workers if worker.takes(priority))
        return min(able, key=lambda worker: worker.busyness(priority), default=None)

    def _heir(self, worker: Worker, claim: Claim) -> Worker | None:
        """Return where a suspect is to run, once no other runs and none that is more urgent waits."""
        is_one_running = any(each in other.claims for other in self.workers for each in worker.suspects)
        if is_one_running or claim is not min(worker.suspects, key=lambda each: each.priority):
            return None
        return worker if worker.is_ready else self._choose(Priority.LIVE) if worker.failure else None

    async def _keep(self, worker: Worker, is_first: bool = False) -> None:
        """Keep a process in the worker's place."""
        failed_starts = 0
        while True:
            try:
                async with child_process(self._make_child, _Relay(self, worker), worker.place) as (link, ended):
                    await worker.load(link)
                    worker.link, worker.failure, failed_starts, is_first = link, None, 0, False
                    self._announce()
                    cause = await asyncio.shield(ended)
                self.restarts += 1
                log.warning("warning: engine %d ended (%s), and is being replaced", worker.number, cause)
            except Exception as error:
                failed_starts += 1
                if not is_first:
                    log.error("Engine %d cannot start: %s", worker.number, error)
                if is_first or failed_starts >= MAX_FAILED_STARTS:
                    worker.failure = error if isinstance(error, SaysoError) else ModelError(str(error))
                    self._announce()
                    await asyncio.sleep(RESTART_SECONDS)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if self._unloading:
            self._unloading.cancel()
        self._keepers = self._keepers or {worker: asyncio.create_task(self._keep(worker)) for worker in self.workers}
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._unload_later()

    def _unload_later(self) -> None:
        if self._unload_seconds and not self._users:
            self._unloading = asyncio.get_running_loop().call_later(self._unload_seconds, self._unload)

    def _unload(self) -> None:
        """End the processes, which gives back all their memory, and a card's too."""
        if not self.is_alive:  # they must go on trying, since no request would come to wake them
            return self._unload_later()
        for worker, keeper in self._keepers.items():
            worker.link = worker.failure = None
            keeper.cancel()
        self._keepers = {}
        log.info("The models have left memory, after %g s with no work", self._unload_seconds)

    @contextmanager
    def _holding(self, claims: list[Claim], claim: Claim) -> Iterator[None]:
        claims.append(claim)
        try:
            yield
        finally:
            claims.remove(claim)
            self._announce()

    async def _until(self, condition: Callable[[], T | None]) -> T:
        while not (value := condition()):
            await self._changed.wait()
        return value

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()


class _Relay(Parent):
    """What a worker asks of the pool: to pass its windows on to others. Their content is opaque here."""

    def __init__(self, pool: Pool, owner: Worker) -> None:
        self._pool, self._owner = pool, owner
        self._hosts: dict[object, Link] = {}

    async def lend(self, send_is_lent: Send, key: object, priority: Priority, clip: bytes) -> None:
        """Find a window its engine, and keep it there until this is cancelled."""
        with self._pool.lending(self._owner, priority) as worker:
            if worker is self._owner or not worker.link:
                await send_is_lent(False)
                return await asyncio.Future()
            self._hosts[key] = worker.link
            try:
                await worker.link.call("host", key, clip, on_item=send_is_lent)
            finally:
                del self._hosts[key]

    async def relay(self, key: object, request: bytes) -> bytes | None:
        return await self._hosts[key].call("answer", key, request) if key in self._hosts else None
