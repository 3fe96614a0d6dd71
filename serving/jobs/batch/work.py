"""Transcribing many files on one engine, here or on a cluster's worker."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import asr
from serving.jobs.batch import storage
from serving.jobs.executor import ITEMS_AT_ONCE, run_items
from serving.options import changes_to, for_row
from serving.outputs.provenance import Origin

# Files in progress may lie downloaded on the disk, so their size has a limit too.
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
    origin: Origin | None = None
    fault: str | None = None  # why it cannot even be tried
    stem: str = ""  # the audio's place in the output folder, which other tasks may share
    checkpoint: Path | None = None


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


def has_room(tasks: Collection[Task], files: int = ITEMS_AT_ONCE) -> bool:
    """Whether another task may join these."""
    small = sum(task.size_bytes for task in tasks) < BYTES_AT_ONCE
    return len(tasks) < (files if small else LARGE_FILES_AT_ONCE)


def run_tasks(submit: Callable[[Task], Future[Outcome]], tasks: Iterable[Task], record: Recorder) -> None:
    """Keep as many tasks in progress as there is room for, and record each as it ends."""

    async def run(task: Task) -> None:
        # Shielded, since a worker that has been given the task will still answer.
        record(task, await asyncio.shield(asyncio.wrap_future(submit(task))))

    asyncio.run(run_items(tasks, run, has_room))


class LocalWorkers:
    """Workers on a transcriber in this process."""

    def __init__(self, transcriber: "asr.Transcriber", scratch: Path | None = None) -> None:
        self.model = transcriber.speech_model()
        self._transcriber = transcriber
        self._scratch = scratch
        self._threads = ThreadPoolExecutor(ITEMS_AT_ONCE, "sayso-batch")

    def run(self, tasks: Iterable[Task], options: asr.Options, record: Recorder) -> None:
        run_tasks(lambda task: self.submit(task, options), tasks, record)

    def submit(self, task: Task, options: asr.Options) -> Future[Outcome]:
        return self._threads.submit(self._attempt, task, options)

    def _attempt(self, task: Task, flags: asr.Options) -> Outcome:
        try:
            options = for_row(flags, task.options)
        except asr.OptionError as error:
            return Failure(f"line {task.line}: {error}")
        with ExitStack() as stack:
            path = Path(task.location)
            if storage.is_url(task.location):
                path = stack.enter_context(storage.download_path(self._scratch))
                try:
                    storage.download(task.location, path)
                except asr.InputError as error:
                    return Failure(str(error))
            return self._transcribe(task, path, options)

    def _transcribe(self, task: Task, path: Path, options: asr.Options) -> Outcome:
        try:
            return self._transcriber.transcribe(
                path, options, name=task.audio, priority="job", checkpoint=task.checkpoint
            )
        except asr.InputError as error:
            return Failure(str(error))
        except asr.OptionError as error:
            if _comes_from_the_flags(error.option or "", task, options):
                raise
            return Failure(f"line {task.line}: {error}")
        except Exception as error:  # whatever one file does, the rest go on
            if not self._transcriber.is_alive:
                raise
            return Failure(f"{task.audio}: {error if isinstance(error, asr.SaysoError) else repr(error)}")


def _comes_from_the_flags(option: str, task: Task, options: asr.Options) -> bool:
    """Whether a refused option is the flags', so that the model would refuse the other files too."""
    is_set = getattr(options, option, None) != getattr(asr.Options(), option, None)
    return task.line is None or (is_set and option not in changes_to(options, task.options))
