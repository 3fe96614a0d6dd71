"""Running a function in a child process, with which pickles are exchanged over its standard input and output."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from asr import SaysoError
from asr.utils import child_command, child_environment, how_it_ended, take_standard_input

CHILD_COMMAND = child_command("serving.child_start")


class Pipe:
    """One side's end. Any thread may send."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing, self._sending = incoming, outgoing, threading.Lock()

    def send(self, message: object) -> None:
        with self._sending, suppress(OSError):  # the other side has ended, which `receive` tells
            self._outgoing.write(pickle.dumps(message))
            self._outgoing.flush()

    def receive(self) -> Any:
        """Return the next message, or None once the other side has ended."""
        try:
            return pickle.load(self._incoming)
        except (EOFError, pickle.UnpicklingError):
            return None


class ChildProcess(Pipe):
    """Calls `function(pipe, *arguments)`. Ctrl-C ends the child without a word, unless the function sees to it."""

    def __init__(self, function: Callable[..., None], *arguments: object) -> None:
        self._process = subprocess.Popen(
            CHILD_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=child_environment()
        )
        assert self._process.stdout and self._process.stdin
        super().__init__(self._process.stdout, self._process.stdin)
        self.send((function, arguments))

    def answer(self, doing: str, failure: type[SaysoError] = SaysoError) -> Any:
        """Return the next message. Raises the function's error, or `failure` if the child dies while `doing` this."""
        message = self.receive()
        if isinstance(message, Exception):
            raise message
        if message is None:
            raise failure(f"the engine's process ended while {doing} ({self.how_it_ended()})")
        return message

    def how_it_ended(self) -> str:
        return how_it_ended(self._process.wait())

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def serve_parent() -> None:
    log = logging.getLogger("sayso")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    pipe = Pipe(take_standard_input(), os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # or a library's print would land among the pickles
    if call := pipe.receive():
        function, arguments = call
        try:
            function(pipe, *arguments)
        except (SaysoError, OSError) as error:
            pipe.send(error)
    os._exit(0)  # without waiting for work whose results nobody would read
