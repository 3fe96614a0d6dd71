"""The engine's main loop, and the thread that it runs on."""

import queue
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from asr.contract.family import Family
from asr.contract.model import Model
from asr.core.errors import MemoryBudgetError, ModelError
from asr.core.results import EngineStatus
from asr.engine.encoder_cache import EncoderCache
from asr.engine.memory import Arena
from asr.engine.pooling import Share, pool
from asr.engine.requests import Clip, Generate, Ticket
from asr.engine.runner import Runner, Work
from asr.engine.scheduler import Scheduler, urgency
from asr.engine.sizes import Limits
from asr.kernels.reference import Kernels

ENCODER_CACHE_BYTES = 128 * 10**6
FOLLOW_UP_SECONDS = 0.03

Portion = TypeVar("Portion", Work, Share)


def _explained(error: Exception) -> Exception:
    if isinstance(error, torch.OutOfMemoryError):
        return MemoryBudgetError("the GPU ran out of memory; free some of it, or lower the memory budget")
    return error


class Engine:
    """Every loaded model, on one device and one arena. For one thread; `EngineThread` serves the others."""

    def __init__(
        self, models: Mapping[Model, Kernels], arena_bytes: int, encoder_cache_bytes: int = ENCODER_CACHE_BYTES
    ) -> None:
        self.kernels = models
        any_kernels = next(iter(models.values()))
        self.limits = Limits.of(any_kernels)
        self.arena = Arena(arena_bytes, any_kernels.device)
        speech = [model for model in models if isinstance(model, Family)]
        self.runners = {model: Runner(model, models[model], self.arena, self.limits) for model in speech}
        self.cache = EncoderCache(self.runners, encoder_cache_bytes)
        self.scheduler = Scheduler(self.runners, self.cache, self.limits)
        self.retries = 0
        self._follow_ups_due: dict[Clip, float] = {}
        self._silence_bytes = self.arena.used_bytes

    @property
    def busy(self) -> bool:
        return bool(self.scheduler.unfinished)

    def pause_seconds(self) -> float:
        """How long to wait for the next request about a clip that has just had an answer, and outranks all other work.

        A window is several requests in a row. Without this, a long file's encoder pass slips in between each two.
        """
        now = time.monotonic()
        self._follow_ups_due = {clip: due for clip, due in self._follow_ups_due.items() if due > now}
        if not self._follow_ups_due:
            return 0.0
        most_urgent = min(map(urgency, self.scheduler.unfinished), default=0)
        return max((due - now for clip, due in self._follow_ups_due.items() if clip.priority < most_urgent), default=0)

    def add(self, request: Ticket) -> None:
        self.retries += isinstance(request, Generate) and request.is_retry
        self.scheduler.add(request)

    def release(self, clip: Clip, keep: bool = True) -> None:
        """Nothing more will be asked about this clip. Any of its requests that remain are cancelled."""
        for request in [*self.scheduler.waiting, *self.scheduler.running]:
            if request.clip is clip:
                request.future.cancel()
                self.scheduler.finish(request)
        self._follow_ups_due.pop(clip, None)
        self.cache.unpin(clip, keep)

    def status(self, alive: bool = True) -> EngineStatus:
        """Safe to call from any thread, though the figures may then be a moment apart."""
        cached_bytes = sum(entry.output_bytes for entry in list(self.cache.entries.values()) if not entry.pins)
        return EngineStatus(
            alive=alive,
            waiting_requests=len(self.scheduler.waiting),
            running_requests=len(self.scheduler.running) + len(self.scheduler.pooling),
            used_page_bytes=self.arena.used_bytes - self._silence_bytes - cached_bytes,
            encoder_cache_bytes=cached_bytes,
            encoder_runs=sum(runner.encoder_runs for runner in self.runners.values()),
            encoder_cache_hits=self.cache.hits,
            preemptions=self.scheduler.preemptions,
            retries=self.retries,
        )

    @torch.inference_mode()
    def step(self) -> None:
        started = time.monotonic()
        batch, shares = self.scheduler.schedule()
        if batch:
            self._decode(batch)
        elif shares:
            self._pool(shares)
        else:
            return
        self.scheduler.age(batch or shares, time.monotonic() - started)

    def _decode(self, batch: list[Work]) -> None:
        runner = self.runners[batch[0].request.clip.model]
        try:
            runner.encode(batch)
            logits = runner.decode(batch)
        except Exception as error:
            self._isolate(self._decode, batch, error)
        else:
            self._record(runner, batch, logits)

    def _pool(self, shares: list[Share]) -> None:
        try:
            outputs = pool(shares, self.kernels[shares[0].request.model])
        except Exception as error:
            self._isolate(self._pool, shares, error)
        else:
            for (request, _), new_outputs in zip(shares, outputs, strict=True):
                request.outputs += new_outputs
                if len(request.outputs) == len(request.inputs):
                    self.scheduler.finish(request)

    def _isolate(self, run: Callable[[list[Portion]], None], batch: list[Portion], error: Exception) -> None:
        """Run a failed step's requests one by one, so that only the one at fault ends."""
        self._recover(batch[0].request.model, error)
        if len(batch) == 1:
            self.scheduler.finish(batch[0].request, _explained(error))
        else:
            for work in batch:
                run([work])

    def _recover(self, model: Model, error: Exception) -> None:
        """Free the failed step's tensors. If the device itself has failed, this raises, and the engine stops."""
        traceback.clear_frames(error.__traceback__)
        self.kernels[model].synchronise()

    def _record(self, runner: Runner, batch: list[Work], logits: Tensor) -> None:
        for work in batch:
            for sequence in work.request.sequences:
                sequence.computed += work.tokens
        ready = [work.request for work in batch if work.request.prefilled]
        searches = [request.search for request in ready if isinstance(request, Generate)]
        try:
            broken = runner.sampler.step(logits, searches) if searches else []
        except torch.OutOfMemoryError as error:  # the logits are spoilt, so the step cannot be run again
            self._recover(runner.model, error)
            for request in ready:
                self.scheduler.finish(request, _explained(error) if isinstance(request, Generate) else None)
            return
        for request in ready:
            if isinstance(request, Generate) and request.search in broken:
                self.scheduler.finish(request, ModelError("the model's logits are not finite, or allow no token"))
            elif isinstance(request, Generate) and request.search.live:
                self.scheduler.fork(request)
            else:
                self._follow_ups_due[request.clip] = time.monotonic() + FOLLOW_UP_SECONDS
                self.scheduler.finish(request)


class EngineThread:
    """Builds an engine on a thread of its own, and steps it while there is work. Other threads reach it by queue."""

    def __init__(self, build: Callable[[], Engine]) -> None:
        self._messages: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._stopped: BaseException | None = None
        built: Future[Engine] = Future()
        self._thread = threading.Thread(target=self._serve, args=(build, built), name="sayso-engine", daemon=True)
        self._thread.start()
        self.engine = built.result()

    def status(self) -> EngineStatus:
        return self.engine.status(alive=self._stopped is None)

    def submit(self, request: Ticket) -> Future[Any]:
        """Cancelling the future frees the request's pages at the next step."""
        with self._lock:
            if self._stopped:
                raise self._stopped
            self._messages.put(partial(self.engine.add, request))
        return request.future

    def release(self, clip: Clip, keep: bool = True) -> None:
        self._messages.put(partial(self.engine.release, clip, keep))

    def close(self) -> None:
        self._messages.put(None)
        self._thread.join()

    def _serve(self, build: Callable[[], Engine], built: Future[Engine]) -> None:
        try:
            engine = build()
        except BaseException as error:
            built.set_exception(error)
            return
        built.set_result(engine)
        reason = ModelError("the engine has stopped")
        try:
            while self._take_messages(wait=not engine.busy):
                engine.step()
            engine.arena.close()
        except BaseException as error:
            reason = ModelError(f"the engine has stopped: {error!r}")
            raise
        finally:
            with self._lock:
                self._stopped = reason
            while not self._messages.empty():
                self._take_messages(wait=False)
            for request in engine.scheduler.unfinished:
                engine.scheduler.finish(request, reason)

    def _take_messages(self, wait: bool) -> bool:
        """False once told to stop."""
        while True:
            try:
                message = self._messages.get(timeout=None if wait else self.engine.pause_seconds())
            except queue.Empty:
                return True
            if message is None:
                return False
            message()
            wait = False
