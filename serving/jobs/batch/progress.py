"""How far a batch has come: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from serving.jobs.batch.inputs import BatchItem
from serving.jobs.batch.workers import Failure, Outcome

LOG_EVERY_SECONDS = 30


class BatchProgress:
    def __init__(self, rows: int, size_bytes: int) -> None:
        self._rows, self._size_bytes = rows, size_bytes
        self._ended_rows = self._ended_bytes = self._failed_rows = 0
        self._audio_seconds = 0.0
        self._started = self._logged = time.monotonic()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            *columns, console=self._console, transient=True, refresh_per_second=2, disable=not sys.stderr.isatty()
        )
        self._shown = self._bar.add_task(f"0 of {rows:,}", total=1)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, item: BatchItem, outcome: Outcome, rows: int) -> None:
        self._ended_rows += rows
        if isinstance(outcome, Failure):
            self._failed_rows += rows
            self._size_bytes -= rows * item.size_bytes
            self._console.print(f"error: {outcome.message}")
        else:
            self._ended_bytes += rows * item.size_bytes
            self._audio_seconds += outcome.duration
        self._bar.update(self._shown, completed=self._share_done(), description=self._status())
        if self._bar.disable and time.monotonic() - self._logged >= LOG_EVERY_SECONDS:
            self._logged = time.monotonic()
            self._console.print(self._status())

    def summary(self) -> str:
        return f"{_clock(self._audio_seconds)} of audio in {_clock(self._seconds())}, {self._speed()}"

    def _status(self) -> str:
        parts = [f"{self._ended_rows:,} of {self._rows:,}", f"{self._failed_rows:,} failed", self._speed()]
        if share := self._share_done():
            parts.append(f"{_clock(self._seconds() * (1 - share) / share)} left")
        return ", ".join(parts)

    def _share_done(self) -> float:
        """Return the share that is done, by size, since lengths are not known until the files are opened."""
        return self._ended_bytes / self._size_bytes if self._size_bytes else self._ended_rows / self._rows

    def _speed(self) -> str:
        return f"{self._audio_seconds / self._seconds():.1f}x real time"

    def _seconds(self) -> float:
        return max(time.monotonic() - self._started, 0.001)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
