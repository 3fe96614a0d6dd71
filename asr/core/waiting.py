"""Waiting so that Ctrl-C is heard."""

import sys
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.1


def result_of(future: Future[T]) -> T:
    """Return a future's result. On Windows no signal interrupts a wait, and its handler runs only between two."""
    while sys.platform == "win32" and not future.done():
        wait([future], POLL_SECONDS)
    return future.result()
