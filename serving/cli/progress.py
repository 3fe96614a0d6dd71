"""A progress bar on standard error, when that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import asr


class ProgressBar:
    """Follows one file at a time, by the seconds of it that are finished."""

    def __init__(self, files: int) -> None:
        self._files, self._started = files, 0
        self._following: asr.Transcription | None = None
        self._display = None
        if sys.stderr.isatty():  # otherwise rich is not even imported
            from rich import console, live, progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
            )
            self._task = self._bar.add_task("", total=None)
            self._display = live.Live(
                get_renderable=self._updated,
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )

    def follow(self, name: str, transcription: "asr.Transcription") -> None:
        self._started += 1
        self._following = transcription
        if self._display:
            place = f"{self._started}/{self._files} " if self._files > 1 else ""
            self._bar.reset(self._task, description=place + name)
            self._display.refresh()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """While something is written to standard output, which may be the same terminal."""
        self.__exit__()
        yield
        self.__enter__()

    def __enter__(self) -> Self:
        if self._display:
            self._display.start(refresh=True)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._display:
            self._display.stop()

    def _updated(self) -> Any:
        if following := self._following:
            self._bar.update(self._task, completed=following.done_seconds, total=following.expected_seconds)
        return self._bar.get_renderable()
