"""The machine's memory, a process's peak, and giving back what a burst of work leaves behind."""

import ctypes
import gc
import sys
import threading
from collections.abc import Callable
from types import TracebackType
from typing import NoReturn

from asr.core.settings import Settings, cgroup_limits

DEFAULT_SHARE = 0.8  # of the available memory, as the budget
CHECK_SECONDS = 2
SLACK_BYTES = 32 * 10**6  # less is not worth the page faults of taking it again


class PeakMemory:
    """Samples a process's resident memory while the `with` block runs."""

    def __init__(self, pid: int | None = None, every_seconds: float = 0.001) -> None:
        import psutil

        self.every_seconds = every_seconds
        self.bytes = 0
        self._process = psutil.Process(pid)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def __enter__(self) -> "PeakMemory":
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._done.set()
        self._thread.join()

    def _sample(self) -> None:
        while True:
            self.bytes = max(self.bytes, self._process.memory_info().rss)
            if self._done.wait(self.every_seconds):
                return


def total_bytes() -> int:
    """Return the machine's memory, or our control group's if that is less."""
    import psutil

    limits = [limit for [limit] in cgroup_limits("memory.max") + cgroup_limits("memory/memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *limits])


def cpu_budget_bytes(settings: Settings, taken_bytes: int = 0) -> int:
    """Return the memory budget of all the engines, which already hold `taken_bytes`."""
    import psutil

    available, total = psutil.virtual_memory().available + taken_bytes, total_bytes()
    budget = settings.budget_bytes(total)
    return int(DEFAULT_SHARE * min(available, total)) if budget is None else min(budget, total)


async def release_memory_when(is_idle: Callable[[], bool]) -> NoReturn:
    import asyncio

    import psutil

    process = psutil.Process()
    settled_bytes = process.memory_info().rss
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        if is_idle() and process.memory_info().rss > settled_bytes + SLACK_BYTES:
            await asyncio.to_thread(_release_memory)
            settled_bytes = process.memory_info().rss


def _release_memory() -> None:
    gc.collect()  # a cancelled request's traceback holds its audio in a cycle
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)  # glibc keeps what each thread has freed
