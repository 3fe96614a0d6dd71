"""Thread pools by priority, so that urgent work never waits for a thread behind background work."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, Literal, get_args

PriorityName = Literal["live", "short", "long", "job"]

_priority: ContextVar[PriorityName] = ContextVar("priority", default="short")


def use_threads_of(priority: PriorityName) -> None:
    """Choose the pool for every `asyncio.to_thread` of this task, and of the tasks that it goes on to start."""
    _priority.set(priority)


class PriorityThreadPools(ThreadPoolExecutor):
    """An event loop's default executor, with `threads` threads for each priority. They start when first needed."""

    def __init__(self, threads: int, name: str) -> None:
        super().__init__(1)
        self._pools = {each: ThreadPoolExecutor(threads, f"{name}-{each}") for each in get_args(PriorityName)}

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return self._pools[_priority.get()].submit(function, *arguments, **keywords)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait, cancel_futures=cancel_futures)
