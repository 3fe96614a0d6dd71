"""Transcribing many files on one engine, here or on a cluster's worker."""

import asyncio
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import asr
from asr.utils import SpokenLanguageError
from serving.jobs.batch import storage
from serving.jobs.batch.inputs import BatchItem
from serving.jobs.runner import ITEMS_AT_ONCE, CrashError, Job
from serving.options import changes_to, for_row

# Files in progress may lie downloaded on the disk, so their size has a limit too.
BYTES_AT_ONCE = 64 * 10**6
LARGE_FILES_AT_ONCE = 2
MAX_CRASHES = 3  # the first may be another file's fault


@dataclass(frozen=True)
class Failure:
    message: str


Outcome = asr.Transcript | Failure
Recorder = Callable[[BatchItem, Outcome], None]


def has_room(items: Collection[BatchItem], files: int = ITEMS_AT_ONCE) -> bool:
    """Whether another item may join these."""
    small = sum(item.size_bytes for item in items) < BYTES_AT_ONCE
    return len(items) < (files if small else LARGE_FILES_AT_ONCE)


class BatchJob(Job[BatchItem]):
    """The command's batch, as the runner sees it."""

    def __init__(
        self, submit: Callable[[BatchItem, asr.Options], Future[Outcome]], options: asr.Options, record: Recorder
    ) -> None:
        self.max_crashes = MAX_CRASHES
        self._submit, self._options, self._record = submit, options, record

    def has_room(self, in_progress: Collection[BatchItem]) -> bool:
        return has_room(in_progress)

    async def attempt(self, item: BatchItem) -> None:
        # Shielded, since a worker that has been given the item will still answer.
        self._record(item, await asyncio.shield(asyncio.wrap_future(self._submit(item, self._options))))

    async def give_up(self, item: BatchItem, crashes: int, last: CrashError | None) -> None:
        self._record(item, Failure(f"{item.audio}: it crashed the engine {crashes} times ({last})"))


class LocalWorkers:
    """Workers on a transcriber in this process."""

    def __init__(self, transcriber: "asr.Transcriber", scratch: Path | None = None) -> None:
        self.model = transcriber.speech_model()
        self._transcriber = transcriber
        self._scratch = scratch
        self._threads = ThreadPoolExecutor(ITEMS_AT_ONCE, "sayso-batch")

    def submit(self, item: BatchItem, options: asr.Options) -> Future[Outcome]:
        return self._threads.submit(self._attempt, item, options)

    def _attempt(self, item: BatchItem, flags: asr.Options) -> Outcome:
        try:
            options = for_row(flags, item.options)
        except asr.OptionError as error:
            return Failure(f"line {item.line}: {error}")
        try:
            with storage.on_disk(item.location, self._scratch) as path:
                return self._transcribe(item, path, options)
        except asr.InputError as error:
            return Failure(str(error))

    def _transcribe(self, item: BatchItem, path: Path, options: asr.Options) -> Outcome:
        try:
            return self._transcriber.transcribe(
                path, options, name=item.audio, priority="job", checkpoint=item.checkpoint
            )
        except asr.InputError as error:
            return Failure(str(error))
        except asr.OptionError as error:
            if _comes_from_the_flags(error, item, options):
                raise
            return Failure(f"line {item.line}: {error}" if item.line else f"{item.audio}: {error}")
        except Exception as error:  # whatever one file does, the rest go on
            if not self._transcriber.is_alive:
                raise
            return Failure(f"{item.audio}: {error if isinstance(error, asr.SaysoError) else repr(error)}")


def _comes_from_the_flags(error: asr.OptionError, item: BatchItem, options: asr.Options) -> bool:
    """Whether a refused option is the flags', so that the model would refuse the other files too."""
    if isinstance(error, SpokenLanguageError) and ("language" in item.options or not options.language):
        return False
    option = error.option or ""
    is_set = getattr(options, option, None) != getattr(asr.Options(), option, None)
    return item.line is None or (is_set and option not in changes_to(options, item.options))
