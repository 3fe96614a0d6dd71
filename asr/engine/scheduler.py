"""Deciding what runs in each step, and which pages it gets."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import InvalidStateError
from contextlib import suppress

from asr.contract.family import Family
from asr.contract.model import Model
from asr.core.errors import MemoryBudgetError
from asr.engine.encoder_cache import EncoderCache
from asr.engine.pooling import Share, share_out
from asr.engine.requests import Generate, PoolTexts, Request, Ticket, TokenSequence
from asr.engine.runner import Runner, Work
from asr.engine.sizes import Limits

AGEING_SECONDS = 5.0  # a request that is passed over for this long moves up one priority
RIDERS = 2  # less urgent requests that may share a step: a few cost little, since the weights are read anyway


def urgency(request: Ticket) -> int:
    """Lower goes first."""
    if request.passed_over_seconds < AGEING_SECONDS:
        return request.priority
    return max(0, request.priority - int(request.passed_over_seconds / AGEING_SECONDS))


def _order(request: Ticket) -> tuple[int, int]:
    # By the age of the clip, so that a window's follow-up requests go ahead of new windows and free its pages.
    return urgency(request), request.serial


class Scheduler:
    def __init__(self, runners: Mapping[Family, Runner], cache: EncoderCache, limits: Limits) -> None:
        self.runners = runners
        self.cache = cache
        self.limits = limits
        self.waiting: list[Request] = []
        self.running: list[Request] = []
        self.pooling: list[PoolTexts] = []  # these need no pages, so they never wait to be admitted
        self.preemptions = 0
        self._used_seconds: defaultdict[Model, float] = defaultdict(float)

    @property
    def unfinished(self) -> list[Ticket]:
        return [*self.waiting, *self.running, *self.pooling]

    def add(self, request: Ticket) -> None:
        if isinstance(request, Request):
            self.cache.pin(request.clip)
            self.waiting.append(request)
        elif isinstance(request, PoolTexts):
            self.pooling.append(request)

    def schedule(self) -> tuple[list[Work], list[Share]]:
        """The next step: tokens to decode or texts to pool, all for one model."""
        for request in self.unfinished:
            if request.future.cancelled():
                self.finish(request)
        self._admit()
        chosen = self._choose()
        batch = self._share_out_tokens([request for request in chosen if isinstance(request, Request)])
        return batch, list(share_out([request for request in chosen if isinstance(request, PoolTexts)], self.limits))

    def fork(self, request: Generate) -> None:
        """Make the request's sequences follow its search. Children share their parent's pages until they write."""
        pool, old = self._runner(request).self_pool, request.sequences
        if len(old) == len(request.search.live) == 1:
            old[0].tokens.append(request.search.live[0].tokens[-1])
            return
        request.sequences = [
            TokenSequence([*old[parent].tokens, child.tokens[-1]], pool.share(old[parent].pages), old[parent].computed)
            for parent, child in zip(request.search.parents, request.search.live, strict=True)
        ]
        for sequence in old:
            pool.release(sequence.pages)

    def age(self, batch: Sequence[Work | Share], seconds: float) -> None:
        """Charge a step's time to its model, and credit it to the requests that more urgent ones kept out."""
        self._used_seconds[batch[0].request.model] += seconds
        served = {work.request for work in batch}
        most_urgent = min(map(urgency, served))
        for request in self.unfinished:
            if request not in served and urgency(request) > most_urgent:
                request.passed_over_seconds += seconds

    def finish(self, request: Ticket, error: BaseException | None = None) -> None:
        if isinstance(request, Request):
            self._stop(request)
        elif isinstance(request, PoolTexts):
            self.pooling.remove(request)
        with suppress(InvalidStateError):  # the caller may cancel at any moment
            if error:
                request.future.set_exception(error)
            elif not request.future.cancelled():
                request.future.set_result(request.result())

    def _admit(self) -> None:
        """Start waiting requests in order, as far as there is room, and with only so many clips to encode."""
        fresh = set()
        for request in sorted(self.waiting, key=_order):
            needs_encoder = not self.cache.entries[request.clip.key].encoding.encoded
            if needs_encoder and any(urgency(other) < urgency(request) for other in [*self.running, *self.pooling]):
                return
            less_urgent = [other for other in self.running if urgency(other) > urgency(request)]
            if not self._make_room(request, self._reserve, less_urgent):
                return
            self.waiting.remove(request)
            self.running.append(request)
            self.cache.entries[request.clip.key].readers += 1
            if needs_encoder:
                fresh.add(request.clip.key)
            if len(fresh) == self.limits.encoder_clips:
                return

    def _choose(self) -> list[Ticket]:
        """The most urgent requests of one model that can run, and a few riders."""
        self.running.sort(key=_order)
        ready = sorted([*self.running, *self.pooling], key=_order)
        if not ready:
            return []
        urgent = ready[: bisect.bisect_right(ready, urgency(ready[0]), key=urgency)]
        model = self._next_model([request.model for request in urgent])
        riders = [request for request in ready[len(urgent) :] if isinstance(request, Request) and request.generating]
        return [request for request in [*urgent, *riders[:RIDERS]] if request.model is model]

    def _next_model(self, models: list[Model]) -> Model:
        """Models share time and not steps, since a step of whole texts lasts as long as many of single tokens."""
        model = min(models, key=self._used_seconds.__getitem__)
        # Counted from the chosen one, so that a model saves up no time while it is idle.
        spent = self._used_seconds[model]
        for other, seconds in self._used_seconds.items():
            self._used_seconds[other] = max(0.0, seconds - spent)
        return model

    def _share_out_tokens(self, chosen: list[Request]) -> list[Work]:
        """Every page that the step will write is in place afterwards."""
        batch: list[Work] = []
        spare_tokens = self.limits.step_tokens
        for request in chosen:
            first, count = request.sequences[0], len(request.sequences)
            tokens = min(len(first.tokens) - first.computed, spare_tokens // count)
            if (tokens or request.prefilled) and request in self.running and self._grow(request):
                batch.append(Work(request, self.cache.entries[request.clip.key].encoding, tokens))
                spare_tokens -= tokens * count
        return batch

    def _grow(self, request: Request) -> bool:
        """Pages for a running request's next token. Later requests give way, and then the request itself."""
        if self._reserve_tokens(request):
            return True
        later = self.running[self.running.index(request) + 1 :]
        if self._make_room(request, self._reserve_tokens, later):
            return True
        if request in self.running:
            self._preempt(request)
        return False

    def _make_room(self, request: Request, reserve: Callable[[Request], bool], may_preempt: list[Request]) -> bool:
        """Try `reserve`, freeing ever more costly things until it succeeds. A request that can never fit fails."""
        while not reserve(request):
            others = [other for other in self.running if other is not request]
            if self._has_seat(request) and self.cache.evict(sparing=request.clip):
                continue
            if victims := [other for other in others if other in may_preempt]:
                self._preempt(max(victims, key=_order))
            elif others:
                return False
            elif not self.cache.evict_pinned(sparing=request.clip):
                message = f"the memory budget has no room for {request.width} sequences on this window"
                self.finish(request, MemoryBudgetError(f"{message}; raise it, or use fewer beams"))
                return False
        return True

    def _has_seat(self, request: Request) -> bool:
        return sum(other.width for other in {*self.running, request}) <= self.limits.sequences

    def _reserve(self, request: Request) -> bool:
        if self._has_seat(request) and self.cache.reserve(request.clip) and self._reserve_tokens(request):
            return True
        self._release_tokens(request)
        return False

    def _reserve_tokens(self, request: Request) -> bool:
        """Give each sequence pages for all of its tokens, and its own copy of a shared page that it must write."""
        pool = self._runner(request).self_pool
        for sequence in request.sequences:
            index, filled_rows = divmod(sequence.computed, pool.layout.rows)
            if filled_rows and pool.references[shared := sequence.pages[index]] > 1:
                copy = pool.allocate(1)
                if copy is None:
                    return False
                pool.copy_rows(shared, copy[0], filled_rows)
                pool.release([shared])
                sequence.pages[index] = copy[0]
            if missing := pool.layout.pages_for(len(sequence.tokens)) - len(sequence.pages):
                fresh = pool.allocate(missing)
                if fresh is None:
                    return False
                sequence.pages += fresh
        return True

    def _release_tokens(self, request: Request) -> None:
        for sequence in request.sequences:
            self._runner(request).self_pool.release(sequence.pages)
            sequence.computed = 0

    def _preempt(self, request: Request) -> None:
        """Take the request's pages. It keeps its tokens, and computes them again when it is next admitted."""
        self._stop(request)
        self.waiting.append(request)
        self.preemptions += 1

    def _stop(self, request: Request) -> None:
        if request in self.running:
            self.running.remove(request)
            self.cache.entries[request.clip.key].readers -= 1
        else:
            self.waiting.remove(request)
        self._release_tokens(request)
        if isinstance(request, Generate):
            self._runner(request).sampler.penalties.release(request.search)

    def _runner(self, request: Request) -> Runner:
        return self.runners[request.clip.model]
