"""A batch's engine in a child process, so that a file which crashes it costs a restart and not the batch.

The two sides exchange pickles over the child's standard input and output. The child ends when its input does.
"""

import itertools
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

import asr
from asr.utils import child_command, child_environment, how_it_ended, take_standard_input
from serving.jobs.batch.work import Failure, LocalWorkers, Outcome, Recorder, Task, run_tasks

log = logging.getLogger("sayso")

MAX_CRASHES = 3  # the first may be another file's fault; a suspect then runs alone
CHILD_COMMAND = child_command("serving.jobs.batch.engine_child")


@dataclass
class _Job:
    number: int
    task: Task
    options: asr.Options
    future: Future[Outcome] = field(default_factory=Future)
    crashes: int = 0


class EngineProcess:
    """Workers in a child process. `run` may be called from several threads."""

    model: asr.ModelInfo

    def __init__(self, model: str | None, settings: asr.Settings, scratch: Path | None = None) -> None:
        self._arguments = model, settings, scratch
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._waiting: deque[_Job] = deque()
        self._running: dict[int, _Job] = {}
        self._ended: Exception | None = None
        self._start_child()
        threading.Thread(target=self._supervise, name="sayso-supervisor", daemon=True).start()

    def run(self, tasks: Iterable[Task], options: asr.Options, record: Recorder) -> None:
        run_tasks(partial(self._submit, options=options), tasks, record)

    def close(self) -> None:
        self._ended = asr.SaysoError("the batch has stopped")
        self._child.kill()
        self._child.wait()

    def _submit(self, task: Task, options: asr.Options) -> Future[Outcome]:
        job = _Job(next(self._numbers), task, options)
        with self._lock:
            if self._ended:
                raise self._ended
            self._waiting.append(job)
            self._dispatch()
        return job.future

    def _dispatch(self) -> None:
        while self._waiting:
            job = self._waiting[0]
            if self._running and any(each.crashes for each in (job, *self._running.values())):
                return
            self._running[job.number] = self._waiting.popleft()
            with suppress(OSError):  # the child has died, which the supervisor is about to see
                _send(self._child.stdin, (job.number, job.task, job.options))

    def _supervise(self) -> None:
        try:
            while not self._ended:
                answer = _receive(self._child.stdout)
                with self._lock:
                    if answer:
                        self._settle(*answer)
                    elif not self._ended:
                        self._recover()
                    self._dispatch()
        except Exception as error:
            with self._lock:
                self._ended = error
                for job in (*self._running.values(), *self._waiting):
                    job.future.set_exception(error)

    def _settle(self, number: int, outcome: Outcome | Exception) -> None:
        future = self._running.pop(number).future
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

    def _recover(self) -> None:
        """Count a crash against each file that was in progress, and start another child."""
        cause = self._how_it_ended()
        log.warning("warning: the engine's process ended (%s); its files are tried again one at a time", cause)
        for job in reversed(list(self._running.values())):
            job.crashes += 1
            if job.crashes < MAX_CRASHES:
                self._waiting.appendleft(self._running.pop(job.number))
            else:
                self._settle(
                    job.number, Failure(f"{job.task.audio}: it crashed the engine {job.crashes} times ({cause})")
                )
        self._start_child()

    def _start_child(self) -> None:
        environment = child_environment()
        self._child = subprocess.Popen(CHILD_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        _send(self._child.stdin, self._arguments)
        answer = _receive(self._child.stdout)
        if not isinstance(answer, asr.ModelInfo):
            raise answer or asr.ModelError(
                f"the engine's process ended while loading the model ({self._how_it_ended()})"
            )
        self.model = answer

    def _how_it_ended(self) -> str:
        return how_it_ended(self._child.wait())


def _send(pipe: IO[bytes] | None, message: object) -> None:
    assert pipe
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _receive(pipe: IO[bytes] | None) -> Any:
    """Return the next message, or None once the other side has ended."""
    assert pipe
    try:
        return pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return None


def serve_parent() -> None:
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    questions = take_standard_input()
    answers, sending = os.fdopen(os.dup(sys.stdout.fileno()), "wb"), threading.Lock()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # or a library's print would land among the pickles

    def answer(number: int, future: Future[Outcome]) -> None:
        with sending:
            _send(answers, (number, future.exception() or future.result()))

    model, settings, scratch = _receive(questions)
    try:
        workers = LocalWorkers(asr.Transcriber(model, settings), scratch)
    except asr.SaysoError as error:
        return _send(answers, error)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # from now on, Ctrl-C is the parent's to handle
    _send(answers, workers.model)
    options = asr.Options()
    while message := _receive(questions):
        number, task, received = message
        if received != options:  # or each file in progress would hold its own copy of a long list of hotwords
            options = received
        workers.submit(task, options).add_done_callback(partial(answer, number))
    os._exit(0)  # without waiting for files whose results nobody would read
