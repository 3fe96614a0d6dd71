"""Deciding what runs in each step, and which pages it gets."""

from collections.abc import Callable, Mapping
from concurrent.futures import InvalidStateError
from contextlib import suppress

from asr.contract.family import Family
from asr.core.errors import MemoryBudgetError
from asr.engine.encoder_cache import EncoderCache
from asr.engine.requests import Generate, Request, TokenSequence
from asr.engine.runner import MAX_SEQUENCES, MAX_STEP_TOKENS, Runner, Work

AGEING_SECONDS = 5.0  # a request that is passed over for this long moves up one priority
RIDERS = 2  # less urgent requests that may share a step: a few cost little, since the weights are read anyway


def urgency(request: Request) -> int:
    """Lower goes first."""
    return max(0, request.clip.priority - int(request.passed_over_seconds / AGEING_SECONDS))


def _order(request: Request) -> tuple[int, int]:
    # By the age of the clip, so that a window's follow-up requests go ahead of new windows and free its pages.
    return urgency(request), request.clip.serial


class Scheduler:
    def __init__(self, runners: Mapping[Family, Runner], cache: EncoderCache) -> None:
        self.runners = runners
        self.cache = cache
        self.waiting: list[Request] = []
        self.running: list[Request] = []
        self.preemptions = 0
        self._turns = list(runners)  # the model that ran longest ago comes first

    def add(self, request: Request) -> None:
        self.cache.pin(request.clip)
        self.waiting.append(request)

    def schedule(self) -> list[Work]:
        """The next step, all for one model, with every page that it will write already in place."""
        for request in [*self.waiting, *self.running]:
            if request.future.cancelled():
                self.finish(request)
        self._admit()
        batch: list[Work] = []
        spare_tokens = MAX_STEP_TOKENS
        for request in self._choose():
            first, count = request.sequences[0], len(request.sequences)
            tokens = min(len(first.tokens) - first.computed, spare_tokens // count)
            if (tokens or request.prefilled) and request in self.running and self._grow(request):
                batch.append(Work(request, self.cache.entries[request.clip.key].encoding, tokens))
                spare_tokens -= tokens * count
        return batch

    def fork(self, request: Generate) -> None:
        """Make the request's sequences follow its search. Children share their parent's pages until they write."""
        pool, old = self._runner(request).self_pool, request.sequences
        request.sequences = [
            TokenSequence([*old[parent].tokens, child.tokens[-1]], pool.share(old[parent].pages), old[parent].computed)
            for parent, child in zip(request.search.parents, request.search.live, strict=True)
        ]
        for sequence in old:
            pool.release(sequence.pages)

    def age(self, batch: list[Work], seconds: float) -> None:
        """Credit a step's time to the requests that more urgent ones kept out of it."""
        served = {work.request for work in batch}
        most_urgent = min(map(urgency, served))
        for request in [*self.waiting, *self.running]:
            if request not in served and urgency(request) > most_urgent:
                request.passed_over_seconds += seconds

    def finish(self, request: Request, error: BaseException | None = None) -> None:
        self._stop(request)
        with suppress(InvalidStateError):  # the caller may cancel at any moment
            if error:
                request.future.set_exception(error)
            elif not request.future.cancelled():
                request.future.set_result(request.result())

    def _admit(self) -> None:
        """Start waiting requests in order, as far as there is room, and with at most one encoder pass."""
        for request in sorted(self.waiting, key=_order):
            needs_encoder = not self.cache.entries[request.clip.key].encoding.encoded
            if needs_encoder and any(urgency(other) < urgency(request) for other in self.running):
                return
            less_urgent = [other for other in self.running if urgency(other) > urgency(request)]
            if not self._make_room(request, self._reserve, less_urgent):
                return
            self.waiting.remove(request)
            self.running.append(request)
            self.cache.entries[request.clip.key].readers += 1
            if needs_encoder:
                return

    def _choose(self) -> list[Request]:
        """The most urgent running requests of one model, and a few riders."""
        if not self.running:
            return []
        self.running.sort(key=_order)
        urgent = [request for request in self.running if urgency(request) == urgency(self.running[0])]
        model = min((request.clip.model for request in urgent), key=self._turns.index)
        self._turns.append(self._turns.pop(self._turns.index(model)))
        riders = [request for request in self.running[len(urgent) :] if request.generating][:RIDERS]
        return [request for request in urgent + riders if request.clip.model is model]

    def _grow(self, request: Request) -> bool:
        """Pages for a running request's next token. Later requests give way, and then the request itself."""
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
        return sum(other.width for other in {*self.running, request}) <= MAX_SEQUENCES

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
            fresh = pool.allocate(pool.layout.pages_for(len(sequence.tokens)) - len(sequence.pages))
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
