"""The engine's main loop, and the thread that it runs on."""

import queue
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

import torch

from asr.contract.model import Model
from asr.core.errors import ModelError
from asr.core.results import EngineStatus
from asr.core.threads import result_of
from asr.engine.kv_cache import KVCacheManager
from asr.engine.memory import Arena
from asr.engine.requests import Clip, Request, ScheduledRequest
from asr.engine.runners import runner_class
from asr.engine.runners.base import Runner
from asr.engine.scheduler import Scheduler
from asr.engine.sizes import Limits
from asr.kernels.reference import Kernels

ENCODER_CACHE_BYTES = 128 * 10**6


class Engine:
    """Runs requests for every loaded model on one device. For one thread; `EngineThread` serves the others."""

    def __init__(
        self, models: Mapping[Model, Kernels], arena_bytes: int, encoder_cache_bytes: int = ENCODER_CACHE_BYTES
    ) -> None:
        any_kernels = next(iter(models.values()))
        self.limits = Limits.of(any_kernels)
        self.kv_cache = KVCacheManager(Arena(arena_bytes, any_kernels), encoder_cache_bytes)
        self.runners: dict[Model, Runner] = {}
        for model, kernels in models.items():
            self.add_model(model, kernels)
        self.scheduler = Scheduler(self.kv_cache, self.runners, self.limits)
        self.retries = 0

    @property
    def busy(self) -> bool:
        return bool(self.scheduler.unfinished)

    def add_model(self, model: Model, kernels: Kernels) -> None:
        self.runners[model] = runner_class(model)(model, kernels, self.kv_cache, self.limits)

    def remove_model(self, model: Model) -> None:
        self.scheduler.remove_model(model)
        del self.runners[model]

    def add(self, request: Request) -> None:
        if request.model not in self.runners:  # the speaker networks, which run on the CPU
            self.add_model(request.model, Kernels())
        self.retries += request.is_retry
        self.scheduler.add(request)

    def release(self, clip: Clip, keep: bool = True) -> None:
        """Cancel the clip's requests and let go of its encoder output. With `keep`, that stays in the cache."""
        self.scheduler.release(clip, keep)

    @torch.inference_mode()
    def step(self) -> None:
        """Schedule a batch, run it, and finish the requests that are done."""
        batch = self.scheduler.schedule()
        if batch:
            started = time.perf_counter()
            self._execute(batch)
            self.scheduler.update(batch, time.perf_counter() - started)

    def status(self, alive: bool = True) -> EngineStatus:
        """Return the engine's counters. Any thread may call this, though they may then be a moment apart."""
        return EngineStatus(
            alive=alive,
            waiting_requests=len(self.scheduler.waiting),
            running_requests=len(self.scheduler.running),
            used_page_bytes=self.kv_cache.used_bytes,
            encoder_cache_bytes=self.kv_cache.cached_bytes,
            encoder_runs=self.kv_cache.misses,
            encoder_cache_hits=self.kv_cache.hits,
            preemptions=self.scheduler.preemptions,
            retries=self.retries,
        )

    def _execute(self, batch: list[ScheduledRequest]) -> None:
        """Run the batch. If that fails, run its requests one by one, so that only the one at fault ends."""
        runner = self.runners[batch[0].request.model]
        try:
            runner.execute(batch)
        except Exception as error:
            cause = runner.kernels.recover(error)
            if len(batch) == 1:
                batch[0].request.error = cause
                return
            for scheduled in batch:
                self._execute([scheduled])


class EngineThread:
    """Builds an engine on a thread of its own, and steps it while there is work. Other threads reach it by queue.

    `unload` is the last thing that the thread does, also if the building fails or its caller is interrupted.
    """

    def __init__(self, build: Callable[[], Engine], unload: Callable[[], None] = lambda: None) -> None:
        self._unload = unload
        self._messages: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._stopped: BaseException | None = None
        built: Future[Engine] = Future()
        self._thread = threading.Thread(target=self._serve, args=(build, built), name="sayso-engine", daemon=True)
        try:
            self._thread.start()
            self.engine = result_of(built)
        except BaseException:  # such as Ctrl-C, which is not to wait for a model's download
            self._messages.put(None)
            raise

    @property
    def is_alive(self) -> bool:
        return self._stopped is None

    def status(self) -> EngineStatus:
        return self.engine.status(alive=self.is_alive)

    def submit(self, request: Request) -> Future[Any]:
        """Queue a request and return its future. Cancelling that frees the request's pages at the next step."""
        self._send(partial(self.engine.add, request))
        return request.future

    def call(self, change: Callable[[Engine], object]) -> Future[object]:
        """Change the engine between two steps."""
        done: Future[object] = Future()
        done.set_running_or_notify_cancel()
        self._send(lambda: done.set_result(change(self.engine)))
        return done

    def release(self, clip: Clip, keep: bool = True) -> None:
        self._messages.put(partial(self.engine.release, clip, keep))

    def close(self) -> None:
        self._messages.put(None)
        self._thread.join()

    def _send(self, message: Callable[[], None]) -> None:
        """Queue a message that someone will wait for, unless the engine is no longer there to answer."""
        with self._lock:
            if self._stopped:
                raise self._stopped
            self._messages.put(message)

    def _serve(self, build: Callable[[], Engine], built: Future[Engine]) -> None:
        try:
            engine = build()
        except BaseException as error:
            self._unload()
            built.set_exception(error)
            return
        built.set_result(engine)
        reason = ModelError("the engine has stopped")
        try:
            while self._handle_messages(wait=not engine.busy):
                engine.step()
            engine.kv_cache.arena.close()
        except BaseException as error:
            reason = ModelError(f"the engine has stopped: {error!r}")
            raise
        finally:
            with self._lock:
                self._stopped = reason
            while not self._messages.empty():
                self._handle_messages(wait=False)
            for request in engine.scheduler.unfinished:
                request.error = reason
                engine.scheduler.finish(request)
            self._unload()

    def _handle_messages(self, wait: bool) -> bool:
        """Run the queued messages, first waiting for one if `wait`. Returns False once told to stop."""
        while wait or not self._messages.empty():
            message = self._messages.get()
            if message is None:
                return False
            message()
            wait = False
        return True
