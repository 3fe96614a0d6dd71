"""Measuring a process's peak memory."""

import threading
from types import TracebackType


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
