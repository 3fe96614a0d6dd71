"""Transcribing many files on one machine's engines, here or on a cluster's worker."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import asr
from asr.utils import SpokenLanguageError, on_daemon_thread
from serving.jobs.batch import storage
from serving.jobs.batch.inputs import BatchItem
from serving.jobs.runner import ITEMS_AT_ONCE, Job, JobRunner
from serving.options import changes_to, for_row

# Files in progress may lie downloaded on the disk, so their size has a limit too. These are for each engine.
BYTES_AT_ONCE = 64 * 10**6
LARGE_FILES_AT_ONCE = 2


@dataclass(frozen=True)
class Failure:
    message: str


Outcome = asr.Transcript | Failure
Recorder = Callable[[BatchItem, Outcome], None]


def has_room(items: Collection[BatchItem], files: int = ITEMS_AT_ONCE, engines: int = 1) -> bool:
    """Whether another item may join these."""
    small = sum(item.size_bytes for item in items) < engines * BYTES_AT_ONCE
    return len(items) < engines * (files if small else LARGE_FILES_AT_ONCE)


class BatchJob(Job[BatchItem]):
    """The command's batch, as the runner sees it."""

    def __init__(self, workers: "LocalWorkers", options: asr.Options, record: Recorder) -> None:
        self._workers, self._options, self._record = workers, options, record

    def has_room(self, in_progress: Collection[BatchItem]) -> bool:
        return has_room(in_progress, engines=self._workers.engines)

    async def attempt(self, item: BatchItem) -> None:
        self._record(item, await asyncio.wrap_future(self._workers.submit(item, self._options)))


class LocalWorkers:
    """Fetches files, and gives them to this machine's engines."""

    def __init__(self, transcriber: "asr.BaseTranscriber", scratch: Path | None = None) -> None:
        self.model, self.engines = transcriber.speech_model(), transcriber.engines
        self._transcriber = transcriber
        self._scratch = scratch

    def run(self, items: Iterable[BatchItem], options: asr.Options, record: Recorder) -> None:
        """Call `record` once for each item, as it ends. Raises only what would stop every file."""
        asyncio.run(JobRunner().run(BatchJob(self, options, record), items))

    def submit(self, item: BatchItem, options: asr.Options) -> Future[Outcome]:
        return on_daemon_thread(lambda: self._attempt(item, options))  # so that Ctrl-C need not wait for a download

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
        except asr.EngineCrashError as error:
            return Failure(f"{item.audio}: it was tried twice, and {error}")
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
