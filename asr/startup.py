"""A quick start and end for a process that is ours. These change the whole interpreter, so the API uses none."""

import atexit
import gc
import importlib
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import NoReturn

from asr.core.settings import Settings
from asr.core.threads import DOWNLOAD_THREAD

META_KERNELS = "torch._meta_registrations"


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


def defer_meta_kernels() -> None:
    """Put off a fifth of torch's import, its kernels for tensors with no data, until its compiler is imported."""
    if META_KERNELS not in sys.modules:
        sys.modules[META_KERNELS] = ModuleType(META_KERNELS)
        sys.meta_path.insert(0, _CompilerFinder())


class _CompilerFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "torch._dynamo" else None
        if spec and spec.loader:  # an import from here would hold the global import lock, and could deadlock
            spec.loader.create_module = self._import_meta_kernels  # type: ignore[method-assign]
        return spec

    def _import_meta_kernels(self, spec: ModuleSpec) -> None:
        del sys.modules[META_KERNELS]
        importlib.import_module(META_KERNELS)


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
