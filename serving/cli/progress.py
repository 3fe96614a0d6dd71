"""A progress bar on standard error, when that is a terminal."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console

import asr


class ProgressBar(progress.Progress):
    """Follows one file at a time, by the seconds of it that are finished."""

    def __init__(self, files: int) -> None:
        self._files, self._started = files, 0
        self._following: asr.Transcription | None = None
        super().__init__(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not sys.stderr.isatty(),
        )
        self._bar = self.add_task("", total=None)

    def follow(self, name: str, transcription: "asr.Transcription") -> None:
        self._started += 1
        self._following = transcription
        self.reset(self._bar, description=f"{self._started}/{self._files} {name}" if self._files > 1 else name)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """While something is written to standard output, which may be the same terminal."""
        self.stop()
        yield
        self.start()

    def get_renderables(self) -> Iterable[Any]:
        if self._following:
            self.update(self._bar, completed=self._following.done_seconds, total=self._following.expected_seconds)
        return super().get_renderables()
