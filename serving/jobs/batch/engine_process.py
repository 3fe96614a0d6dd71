"""A batch's engine in a child process, so that a file which crashes it costs a restart and not the batch."""

import asyncio
import itertools
import logging
import signal
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import asr
from serving.child_process import ChildProcess, Pipe
from serving.jobs.batch.inputs import BatchItem
from serving.jobs.batch.workers import BatchJob, LocalWorkers, Outcome, Recorder
from serving.jobs.runner import CrashError, JobRunner

log = logging.getLogger("sayso")


class EngineProcess:
    """Workers in a child process, which is started again whenever it dies."""

    model: asr.ModelInfo

    def __init__(self, model: str | None, settings: asr.Settings, scratch: Path | None = None) -> None:
        self._arguments = model, settings, scratch
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._running: dict[int, Future[Outcome]] = {}
        self._ended: Exception | None = None
        self._start_child()
        threading.Thread(target=self._supervise, name="sayso-supervisor", daemon=True).start()

    def run(self, items: Iterable[BatchItem], options: asr.Options, record: Recorder) -> None:
        """Call `record` once for each item, as it ends. Raises only what would stop every file."""
        asyncio.run(JobRunner().run(BatchJob(self.submit, options, record), items))

    def submit(self, item: BatchItem, options: asr.Options) -> Future[Outcome]:
        with self._lock:
            if self._ended:
                raise self._ended
            number = next(self._numbers)
            self._running[number] = Future()
            self._child.send((number, item, options))
            return self._running[number]

    def close(self) -> None:
        self._ended = asr.SaysoError("the batch has stopped")
        self._child.close()

    def _supervise(self) -> None:
        try:
            while not self._ended:
                answer = self._child.receive()
                with self._lock:
                    if answer:
                        self._settle(*answer)
                    elif not self._ended:
                        self._recover()
        except Exception as error:
            with self._lock:
                self._ended = error
                self._fail_all(error)

    def _settle(self, number: int, outcome: Outcome | Exception) -> None:
        future = self._running.pop(number)
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

    def _fail_all(self, error: Exception) -> None:
        for number in list(self._running):
            self._settle(number, error)

    def _recover(self) -> None:
        cause = self._child.how_it_ended()
        log.warning("warning: the engine's process ended (%s); its files are tried again one at a time", cause)
        self._start_child()
        self._fail_all(CrashError(cause))

    def _start_child(self) -> None:
        self._child = ChildProcess(_transcribe_for_parent, *self._arguments)
        self.model = self._child.answer("loading the model", asr.ModelError)


def _transcribe_for_parent(parent: Pipe, model: str | None, settings: asr.Settings, scratch: Path | None) -> None:
    def answer(number: int, future: Future[Outcome]) -> None:
        parent.send((number, future.exception() or future.result()))

    workers = LocalWorkers(asr.Transcriber(model, settings), scratch)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # from now on, Ctrl-C is the parent's to handle
    parent.send(workers.model)
    options = asr.Options()
    while message := parent.receive():
        number, item, received = message
        if received != options:  # or each file in progress would hold its own copy of a long list of hotwords
            options = received
        workers.submit(item, options).add_done_callback(partial(answer, number))
