"""Transcribing many files on one engine, here or on a cluster's worker."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import asr
from serving.jobs.batch import storage

# Short files must be many to fill the engine's batch, and those that wait for it are the prefetch. A long file fills
# it alone, and is lost whole in a crash, so the size of the files in progress has a limit too.
FILES_AT_ONCE = 32
BYTES_AT_ONCE = 64 * 10**6
LARGE_FILES_AT_ONCE = 2


@dataclass(frozen=True)
class Task:
    transcript_path: str  # inside the output folder
    audio: str
    location: str
    size_bytes: int
    line: int | None
    options: dict[str, Any]  # the row's own


@dataclass(frozen=True)
class Failure:
    message: str


Outcome = asr.Transcript | Failure
Recorder = Callable[[Task, Outcome], None]


class Workers(Protocol):
    """Where the work is done."""

    @property
    def model(self) -> asr.ModelInfo: ...

    def run(self, tasks: Iterable[Task], options: asr.Options, record: Recorder) -> None:
        """Call `record` once for each task, as it ends. Raises only what would stop every file."""


def has_room(tasks: Sequence[Task], files: int = FILES_AT_ONCE) -> bool:
    """Whether another task may join these."""
    small = sum(task.size_bytes for task in tasks) < BYTES_AT_ONCE
    return len(tasks) < (files if small else LARGE_FILES_AT_ONCE)


def row_changes(values: dict[str, Any]) -> dict[str, Any]:
    """A row that says anything about its language replaces all that the flags say about it."""
    unset: dict[str, Any] = {"language": None, "languages": (), "language_per_window": False}
    return unset | values if any(map(values.get, unset)) else values


class LocalWorkers:
    def __init__(self, transcriber: "asr.Transcriber", scratch: Path | None = None) -> None:
        self.model = transcriber.speech_model()
        self._transcriber = transcriber
        self._scratch = scratch

    def run(self, tasks: Iterable[Task], options: asr.Options, record: Recorder) -> None:
        asyncio.run(self._run(tasks, options, record))

    async def _run(self, tasks: Iterable[Task], options: asr.Options, record: Recorder) -> None:
        upcoming = iter(tasks)
        running: dict[asyncio.Task[Outcome], Task] = {}
        try:
            while True:
                while has_room([*running.values()]) and (task := next(upcoming, None)):
                    running[asyncio.create_task(self._attempt(task, options))] = task
                if not running:
                    return
                ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for attempt in ended:
                    record(running.pop(attempt), attempt.result())
        finally:
            for attempt in running:
                attempt.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _attempt(self, task: Task, flags: asr.Options) -> Outcome:
        try:
            options = replace(flags, **row_changes(task.options))
        except asr.OptionError as error:
            return Failure(f"line {task.line}: {error}")
        with ExitStack() as stack:
            path = Path(task.location)
            if storage.is_url(task.location):
                path = stack.enter_context(storage.download_path(self._scratch))
                try:
                    await asyncio.to_thread(storage.download, task.location, path)
                except asr.InputError as error:
                    return Failure(str(error))
            return await self._transcribe(task, path, options)

    async def _transcribe(self, task: Task, path: Path, options: asr.Options) -> Outcome:
        try:
            return await self._transcriber.stream(path, options, name=task.audio, priority="job")
        except asr.InputError as error:
            return Failure(str(error))
        except asr.OptionError as error:
            if _comes_from_the_flags(error.option or "", task, options):
                raise
            return Failure(f"line {task.line}: {error}")
        except Exception as error:  # whatever one file does, the rest go on
            if not self._transcriber.status().alive:
                raise
            return Failure(f"{task.audio}: {error if isinstance(error, asr.SaysoError) else repr(error)}")


def _comes_from_the_flags(option: str, task: Task, options: asr.Options) -> bool:
    """Then the model would refuse the other files for the same reason."""
    is_set = getattr(options, option, None) != getattr(asr.Options(), option, None)
    return task.line is None or (is_set and option not in row_changes(task.options))
