"""A quick start and end for a process that is ours. These change the whole interpreter, so the API uses none."""

import atexit
import gc
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from asr.core.settings import Settings
from asr.core.threads import DOWNLOAD_THREAD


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
def reading_weights_ahead(models: object, settings: Settings | None, on_demand: bool = False) -> Iterator[None]:
    """Read these models' prepared weights on another thread, for a block that imports torch and then loads them.

    With `on_demand`, it is the first model that is loaded after those, unless that might break a given budget.
    """
    settings = settings or Settings()
    if settings.required_device == "cuda" or (on_demand and settings.memory_budget):  # a GPU keeps none
        yield
        return
    with importing():
        from asr.loading.entry_files import reading_ahead
    key = models, settings.dtype, settings.exact, settings.detector, settings.aligner, on_demand
    with reading_ahead(key, most=1 if on_demand else None):
        yield


def run_and_exit(command: Callable[[], int]) -> NoReturn:
    """Exit with the command's status, without taking every module and each of torch's operators apart.

    The command's exit handlers still run. Python also waits for threads, unless a download has been left unfinished.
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
    if any(thread.name == DOWNLOAD_THREAD for thread in threading.enumerate()):
        atexit._run_exitfuncs()  # Python would first wait for the hub client's own pool, and so for the whole file
    sys.exit(status)
