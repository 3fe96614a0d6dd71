"""Thread pools by priority, so that urgent work never waits behind background work, and waits that hear Ctrl-C."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from enum import IntEnum
from typing import Any, Literal, TypeVar, get_args

T = TypeVar("T")
PriorityName = Literal["live", "short", "long", "job"]

POLL_SECONDS = 0.1
DOWNLOAD_THREAD = "sayso-download"

_priority: ContextVar[PriorityName] = ContextVar("priority", default="short")


class Priority(IntEnum):
    """Lower is more urgent."""

    LIVE = 0
    SHORT = 1
    LONG = 2
    JOB = 3


def result_of(future: Future[T]) -> T:
    """Return a future's result. On Windows no signal interrupts a wait, and its handler runs only between two."""
    while sys.platform == "win32" and not future.done():
        wait([future], POLL_SECONDS)
    return future.result()


def on_daemon_thread(work: Callable[[], T]) -> Future[T]:
    """Run something that the process is not to wait for at its end, such as a download."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, name=DOWNLOAD_THREAD, daemon=True).start()
    return future


def use_threads_of(priority: PriorityName) -> None:
    """Choose the pool for every `asyncio.to_thread` of this task, and of the tasks that it goes on to start."""
    _priority.set(priority)


def current_priority() -> Priority:
    return Priority[_priority.get().upper()]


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
