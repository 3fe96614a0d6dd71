"""Starting a worker process, and the link to it. It ends when the link does, and so with its parent."""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, TypeVar

from asr.core.children import child_environment, how_it_ended
from asr.core.errors import EngineCrashError
from asr.core.threads import on_daemon_thread
from asr.workers.link import Link

T = TypeVar("T")
LONGEST_TEMPORARY_FOLDER = 70  # in bytes. The fork server's socket lies below it, and may have a path of 107

_starting = threading.Lock()


class Place(NamedTuple):
    """Where a process runs. By default, wherever its parent may."""

    cores: tuple[int, ...] = ()
    card: str | None = None


class Child:
    """The methods of any child. `link` leads to its parent."""

    link: Link

    async def run(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        return await asyncio.to_thread(function, *arguments)


class Parent:
    """The methods of any parent."""

    async def log(self, name: str, level: int, message: str) -> None:
        logging.getLogger(name).log(level, "%s", message)


@asynccontextmanager
async def child_process(
    make_child: Callable[[], Child], parent: Parent, place: Place, may_fork: bool = True
) -> AsyncIterator[tuple[Link, asyncio.Task[str]]]:
    """Yield the link, and a task that says how the child ended. Calls that it has not answered then fail."""
    ours, theirs = socket.socketpair()
    link = Link(*await asyncio.open_connection(sock=ours), parent)
    level = logging.getLogger("sayso").getEffectiveLevel()
    process = _context(may_fork).Process(target=_main, args=(theirs, make_child, place, _environment(), level))
    process.daemon = True

    async def serve() -> str:
        started = asyncio.wrap_future(on_daemon_thread(lambda: _start(process, theirs)))
        cause = "it was stopped"
        try:
            await link.serve()
            await started
        except (OSError, EOFError) as error:
            cause = f"it could not be started: {error}"
        finally:
            if process.pid:
                process.kill()
                await asyncio.to_thread(process.join)
                cause = how_it_ended(process.exitcode or 0)
            link.fail_calls(lambda: EngineCrashError(f"the engine's process ended ({cause})"))
        return cause

    ended = asyncio.create_task(serve())
    try:
        yield link, ended
    finally:
        ended.cancel()
        await asyncio.wait([ended])


def run_in_child(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a new process, which shares no memory with any other."""

    async def run() -> T:
        async with child_process(Child, Parent(), Place(), may_fork=False) as (link, _):
            return await link.call("run", function, arguments)

    return asyncio.run(run())


def _context(may_fork: bool) -> Any:
    """On Linux, a server imports torch once and forks the workers, which so share its memory and start at once."""
    if not may_fork or sys.platform != "linux" or len(os.fsencode(tempfile.gettempdir())) > LONGEST_TEMPORARY_FOLDER:
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(["asr.workers.preload"])
    return multiprocessing.get_context("forkserver")


def _start(process: BaseProcess, theirs: socket.socket) -> None:
    """Start it with our import path. multiprocessing would put the working folder first, where anything may lie."""
    with _starting, theirs:
        ours = dict(os.environ)
        _set_environment(_environment())
        try:
            if sys.platform != "win32":  # a child inherits this thread's mask, so Ctrl-C cannot break into its imports
                resource_tracker.ensure_running()  # first, since it clears the mask
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            process.start()
        finally:
            _set_environment(ours)


def _environment() -> dict[str, str]:
    # NumPy's BLAS would start a spinning thread for each core of the machine, on the few that are the worker's.
    return {"OPENBLAS_NUM_THREADS": "1"} | child_environment() | {"PYTHONSAFEPATH": "1"}


def _set_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _main(
    parent: socket.socket, make_child: Callable[[], Child], place: Place, environment: dict[str, str], level: int
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    _set_environment(environment | ({"CUDA_VISIBLE_DEVICES": place.card} if place.card else {}))
    if place.cores and sys.platform == "linux":
        os.sched_setaffinity(0, place.cores)

    async def serve() -> None:
        child = make_child()
        child.link = Link(*await asyncio.open_connection(sock=parent), child)
        log = logging.getLogger("sayso")
        log.setLevel(level)
        log.addHandler(_ToParent(child.link))
        await child.link.serve()
        os._exit(0)  # without waiting for work whose results nobody would read

    asyncio.run(serve())


class _ToParent(logging.Handler):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link, self._loop = link, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        self._loop.call_soon_threadsafe(self._link.tell, "log", record.name, record.levelno, self.format(record))
