"""Deciding which requests run in each step. A step is for one priority and one model."""

import bisect
from collections.abc import Callable, Mapping
from concurrent.futures import InvalidStateError
from contextlib import suppress

from asr.contract.model import Model
from asr.core.errors import MemoryBudgetError
from asr.engine.kv_cache import KVCacheManager
from asr.engine.requests import Clip, Priority, Request, ScheduledRequest, StepBudget
from asr.engine.runners.base import Runner
from asr.engine.shares import ModelShares, PriorityShares
from asr.engine.sizes import Limits

# For how long a priority that was idle encodes clips, to fill a batch, before it finishes the first of them.
FIRST_BATCH_SECONDS = 1.0


def _rank(request: Request) -> tuple[int, int]:
    # By the age of the clip, so that a window's follow-up requests go ahead of new windows and free its pages.
    return request.priority, request.arrival


class Scheduler:
    def __init__(self, kv_cache: KVCacheManager, runners: Mapping[Model, Runner], limits: Limits) -> None:
        self.kv_cache = kv_cache
        self.runners = runners
        self.limits = limits
        self.waiting: list[Request] = []  # both in order of `_rank`
        self.running: list[Request] = []
        self.preemptions = 0
        self._priority_shares = PriorityShares()
        self._model_shares = ModelShares()
        self._held_clips: dict[Priority, set[Clip]] = {priority: set() for priority in Priority}
        self._first_clips: dict[Clip, float] = {}  # those that found their priority idle, and its seconds since

    @property
    def unfinished(self) -> list[Request]:
        return [*self.waiting, *self.running]

    def add(self, request: Request) -> None:
        if request.clip:
            if not self._held_clips[request.priority]:
                self._first_clips[request.clip] = 0.0
            self._held_clips[request.priority].add(request.clip)
            self.kv_cache.hold(request.clip)
        bisect.insort(self.waiting, request, key=_rank)

    def release(self, clip: Clip, keep: bool) -> None:
        for request in self.unfinished:
            if request.clip is clip:
                request.future.cancel()
                self.finish(request)
        self._held_clips[clip.priority].discard(clip)
        self._first_clips.pop(clip, None)
        self.kv_cache.release(clip, keep)

    def remove_model(self, model: Model) -> None:
        """Let go of all that an idle model has here."""
        for clip in [clip for clips in self._held_clips.values() for clip in clips if clip.model is model]:
            self.release(clip, keep=False)
        self._model_shares.forget(model)
        self.kv_cache.remove_model(model)

    def schedule(self) -> list[ScheduledRequest]:
        """Return the next step's batch, with every page that it will write in place."""
        for request in self.unfinished:
            if request.future.cancelled():
                self.finish(request)
        for priority in self._priority_shares.order(self._busy_priorities()):
            self._admit(priority)
            if batch := self._fill_step(self._runnable(priority)):
                return batch
        return []

    def update(self, batch: list[ScheduledRequest], seconds: float) -> None:
        """Account for a step's time, and finish the requests that it completed or that failed."""
        priority, model = batch[0].request.priority, batch[0].request.model
        self._priority_shares.charge(priority, self._busy_priorities(), seconds)
        self._model_shares.charge(model, seconds)
        for clip in self._first_clips:
            if clip.priority == priority:
                self._first_clips[clip] += seconds
        for request, _ in batch:
            if request.is_done or request.error:
                self.finish(request)

    def finish(self, request: Request) -> None:
        """Remove a request, free its pages, and hand its result or its error to the caller."""
        self._remove(request)
        with suppress(InvalidStateError):  # the caller may cancel at any moment
            if request.error:
                request.future.set_exception(request.error)
            elif not request.future.cancelled():
                request.future.set_result(request.result())

    def _busy_priorities(self) -> set[Priority]:
        return {request.priority for request in self.unfinished}

    def _admit(self, priority: Priority) -> None:
        """Start a priority's waiting requests in order, while there is room, with only so many clips to encode."""
        waiting = [request for request in self.waiting if request.priority == priority]
        if not waiting:
            return
        needs_encoder = self.kv_cache.needs_encoder
        running = [request for request in self.running if request.priority == priority]
        to_encode = {request.clip for request in running if needs_encoder(request)}
        for request in waiting:
            is_new_clip = needs_encoder(request) and request.clip not in to_encode
            if is_new_clip and len(to_encode) >= self.limits.encoder_clips:
                continue
            less_urgent = [other for other in self.running if other.priority > priority]
            if not self._make_room(request, self._allocate, less_urgent):
                self._fail_unless_room_will_come(request)
                return
            self.waiting.remove(request)
            bisect.insort(self.running, request, key=_rank)
            if needs_encoder(request):
                to_encode.add(request.clip)

    def _runnable(self, priority: Priority) -> list[Request]:
        """Return the running requests of this priority that go into its next step, all of one model."""
        requests = [request for request in self.running if request.priority == priority]
        if self._decodes_first(priority, requests):
            requests = [request for request in requests if not self.kv_cache.needs_encoder(request)] or requests
        if not requests:
            return []
        model = self._model_shares.choose([request.model for request in requests])
        return [request for request in requests if request.model is model]

    def _decodes_first(self, priority: Priority, running: list[Request]) -> bool:
        """Whether to put off encoding while there is anything to decode. Usually not: larger batches are faster."""
        if any(self._first_clips.get(request.clip, 0) >= FIRST_BATCH_SECONDS for request in running if request.clip):
            return True
        # A more urgent clip that is held but has no request is likely to have one soon, and decoder steps are short.
        is_held = any(clips for other, clips in self._held_clips.items() if other < priority)
        return is_held and priority == min(self._busy_priorities(), default=priority)

    def _fill_step(self, requests: list[Request]) -> list[ScheduledRequest]:
        batch = []
        budget = StepBudget(self.limits.step_tokens, self.limits.sequences)
        for request in requests:
            if request not in self.running:  # an earlier one has preempted it
                continue
            size = request.claim(budget)
            if size is not None and self._grow(request):
                batch.append(ScheduledRequest(request, size))
        return batch

    def _grow(self, request: Request) -> bool:
        """Find pages for a running request's next token. Later requests are preempted, and then the request itself."""
        if self.kv_cache.append_slots(request):
            return True
        later = self.running[self.running.index(request) + 1 :]
        if self._make_room(request, self.kv_cache.append_slots, later):
            return True
        self._preempt(request)
        return False

    def _make_room(self, request: Request, allocate: Callable[[Request], bool], preemptible: list[Request]) -> bool:
        """Try `allocate`, freeing ever more costly things until it succeeds. Returns whether it did."""
        victims = [other for other in preemptible if other.clip]
        while not allocate(request):
            if self._within_sequence_limit(request) and self.kv_cache.evict(sparing=request):
                continue
            if victims:
                self._preempt(victims.pop())
            elif self._others_have_pages(request) or not self.kv_cache.evict_held(sparing=request):
                return False
        return True

    def _fail_unless_room_will_come(self, request: Request) -> None:
        if not self._others_have_pages(request):
            message = f"the memory budget has no room for {request.max_sequences} sequences on this window"
            request.error = MemoryBudgetError(f"{message}; raise it, or use fewer beams")
            self.finish(request)

    def _others_have_pages(self, request: Request) -> bool:
        return any(other.clip for other in self.running if other is not request)

    def _within_sequence_limit(self, request: Request) -> bool:
        return sum(other.max_sequences for other in {*self.running, request}) <= self.limits.sequences

    def _allocate(self, request: Request) -> bool:
        return self._within_sequence_limit(request) and self.kv_cache.allocate(request)

    def _preempt(self, request: Request) -> None:
        """Take the request's pages. It keeps its tokens, and computes them again when it is next admitted."""
        self._remove(request)
        bisect.insort(self.waiting, request, key=_rank)
        self.preemptions += 1

    def _remove(self, request: Request) -> None:
        (self.running if request in self.running else self.waiting).remove(request)
        self.kv_cache.free(request)
        self.runners[request.model].remove(request)
