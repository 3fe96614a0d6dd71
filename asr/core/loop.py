"""A transcriber's own event loop, and the only way to it from a caller's thread or event loop."""

import asyncio
import atexit
import os
import threading
import weakref
from collections.abc import Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from asr.core.errors import SaysoError
from asr.core.threads import PriorityThreadPools, result_of

T = TypeVar("T")
CLOSED = "the transcriber has been closed"
FORKED = "a transcriber does not survive a fork: make one in each process, or share one among threads"


class LoopThread:
    """Its threads run until `close`, until nothing refers to it any more, or until the program ends."""

    def __init__(self, pool_threads: int, resources: ExitStack) -> None:
        """Take over `resources`, which are left once the loop has stopped."""
        self._process_id = os.getpid()
        self._lock = threading.RLock()  # an abandoned iterator may be finalised, and call, inside `start`
        self._is_closed = False
        self._loop = _start_loop(pool_threads, resources)
        self._resources = resources.pop_all()
        self._finalizer = weakref.finalize(self, _close_in_background, self._resources, self._process_id)
        self._finalizer.atexit = False
        _loops.add(self)

    def check_usable(self) -> None:
        if os.getpid() != self._process_id:
            raise SaysoError(FORKED)
        if self._is_closed:
            raise SaysoError(CLOSED)

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Run a coroutine on the loop. `close` cancels it, however close the two come."""
        try:
            self.check_usable()  # first without the lock, which a fork may have copied as held
            with self._lock:
                self.check_usable()
                return asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        except SaysoError:
            coroutine.close()
            raise

    def start_unless_closed(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Start a coroutine that ends something. A closed transcriber has ended everything."""
        with suppress(SaysoError):
            self.start(coroutine)

    def wait(self, coroutine: Coroutine[Any, Any, T], is_interruptible: bool = False) -> T:
        """Run a coroutine, and block for its result. If `is_interruptible`, Ctrl-C cancels it too."""
        future = self.start(coroutine)
        try:
            return result_of(future)
        except CancelledError:
            raise SaysoError(CLOSED) from None
        finally:
            if is_interruptible:
                future.cancel()

    async def wait_async(self, coroutine: Coroutine[Any, Any, T], is_shielded: bool = False) -> T:
        """Run a coroutine for a caller on another loop. Cancelling the caller cancels it, unless it `is_shielded`."""
        future = asyncio.wrap_future(self.start(coroutine))
        try:
            return await (asyncio.shield(future) if is_shielded else future)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():  # by the caller, not by the transcriber's end
                raise
            raise SaysoError(CLOSED) from None

    def close(self) -> None:
        if os.getpid() != self._process_id:
            return
        with self._lock:
            self._is_closed = True
        if self._finalizer.detach():
            self._resources.close()


_loops = weakref.WeakSet[LoopThread]()


@atexit.register
def _close_all() -> None:
    """Stop the engines before Python ends their threads, which aborts the process if one is inside torch."""
    for loop in list(_loops):
        loop.close()


def _close_in_background(resources: ExitStack, process_id: int) -> None:
    """Close on a new thread. The garbage collector may run on one of the very threads that closing waits for."""
    if os.getpid() == process_id:
        threading.Thread(target=resources.close, name="sayso-closing", daemon=False).start()


def _start_loop(pool_threads: int, resources: ExitStack) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    pool = resources.enter_context(PriorityThreadPools(pool_threads, "sayso-audio"))
    loop.set_default_executor(pool)
    thread = threading.Thread(target=loop.run_forever, name="sayso-pipeline", daemon=True)
    thread.start()

    @resources.callback
    def stop() -> None:
        asyncio.run_coroutine_threadsafe(_cancel_other_tasks(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

    return loop


async def _cancel_other_tasks() -> None:
    while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
