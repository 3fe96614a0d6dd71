"""A quick start and end for a process that is ours. These change the whole interpreter, so the API uses none."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from asr.core.settings import Settings


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off what is imported here, now and later: torch alone brings a great many objects."""
    module_count, was_enabled = len(sys.modules), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > module_count:
            gc.freeze()
        if was_enabled:
            gc.enable()


@contextmanager
def reading_weights_ahead(models: object, settings: Settings | None) -> Iterator[None]:
    """Read these models' prepared weights on another thread, for a block that imports torch and then loads them."""
    settings = settings or Settings()
    if settings.required_device == "cuda":  # a GPU keeps none
        yield
        return
    with importing():
        from asr.loading.entry_files import reading_ahead
    with reading_ahead((models, settings.dtype, settings.exact, settings.detector, settings.aligner)):
        yield


def run_and_exit(command: Callable[[], int]) -> NoReturn:
    """Exit with the command's status, without taking every module and each of torch's operators apart.

    Python still waits for threads, and runs the exit handlers that the command has registered.
    """
    status: int | None = None

    @atexit.register  # before the command's own, so that it runs after them
    def leave() -> None:
        if status is None:
            return
        logging.shutdown()
        with suppress(OSError, ValueError):  # left for Python to report
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status)

    status = command()
    sys.exit(status)
