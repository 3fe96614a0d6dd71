"""What stands in the front process for a recording, a live session or a text model that is on a worker."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from asr.audio import Samples
from asr.base_transcriber import NamedAudio, Task
from asr.core.errors import EngineCrashError, SaysoError
from asr.core.loop import LoopThread
from asr.core.options import Options
from asr.core.results import MemoryPlan, ModelInfo, Notice, Segment, Transcript
from asr.core.text_options import PoolingTask, Text, TextOptions
from asr.core.threads import Priority
from asr.live.interface import ENDED, LiveEvent, LiveSettings
from asr.pipeline.admission import Slots, priority_of
from asr.pooling.text_model import PoolingCall, TextModel
from asr.workers.link import Link
from asr.workers.pool import Pool

TEXT_MODEL_FIELDS = tuple(TextModel.__annotations__)


class Description(NamedTuple):
    """What a worker has loaded."""

    device: Any
    memory: MemoryPlan
    models: dict[str, ModelInfo]
    text_models: list[dict[str, Any]]


class Progress(NamedTuple):
    warnings: tuple[Notice, ...]
    language_probabilities: Mapping[str, float]
    done_seconds: float
    expected_seconds: float | None


class LiveState(NamedTuple):
    is_in_a_turn: bool
    is_busy: bool


class LivePlan(NamedTuple):
    model: str | None
    options: Options
    warnings: list[Notice]


class RemoteRecording:
    """It waits in the one queue, and is given its worker only when its turn has come."""

    def __init__(self, task: Task, audio: NamedAudio, warnings: tuple[Notice, ...], is_long: bool) -> None:
        self._task, self._audio, self._is_long = task, audio, is_long
        self._note(Progress(warnings, {}, 0.0, None))
        self.queued_seconds: float | None = None
        self._texts: list[str] = []  # of the segments that have been passed on
        self._arrived: asyncio.Queue[Segment | None] = asyncio.Queue()

    async def segments(self, pool: Pool, slots: Slots) -> AsyncGenerator[Segment]:
        priority, queued_at = priority_of(self._task.priority, self._is_long), time.monotonic()
        slot, running = slots.slot(priority, self._is_long), None
        try:
            await slot.acquire()
            self.queued_seconds = time.monotonic() - queued_at
            running = asyncio.create_task(pool.run(priority, partial(self._attempt, len(pool.workers) > 1)))
            running.add_done_callback(lambda _: self._arrived.put_nowait(None))
            while segment := await self._arrived.get():
                async with slot.waiting_for_reader():
                    yield segment
                self._arrived.task_done()
            await running
        finally:
            slot.release()
            if running:
                running.cancel()
                await asyncio.gather(running, return_exceptions=True)

    def transcript(self, segments: list[Segment]) -> Transcript:
        return self._transcript

    async def _attempt(self, has_others: bool, link: Link, is_retry: bool) -> None:
        """A second attempt begins again, and passes over the segments that the first has given."""
        repeated = iter(self._texts.copy())

        async def take(item: tuple[Segment | None, Progress | None]) -> None:
            segment, progress = item
            if progress:
                self._note(progress)
            if not segment:
                return
            if (earlier := next(repeated, None)) is None:
                self._texts.append(segment.text)
                self._arrived.put_nowait(segment)
                await self._arrived.join()  # so that a slow reader pauses the worker
            elif earlier != segment.text:  # as when it is sampled with no seed
                raise EngineCrashError("the engine's process ended, and the next did not give the same text so far")

        may_lend = has_others and self._is_long and not is_retry
        self._transcript, progress = await link.call("transcribe", self._task, self._audio, may_lend, on_item=take)
        self._note(progress)

    def _note(self, progress: Progress) -> None:
        self.warnings, self.language_probabilities, self.done_seconds, self.expected_seconds = progress


class RemoteStream:
    """Stands for a `LiveStream`. It gets its worker with the first audio, and ends if that one dies."""

    def __init__(self, pool: Pool, plan: LivePlan, settings: LiveSettings) -> None:
        self.events: asyncio.Queue[LiveEvent | Exception | None] = asyncio.Queue()
        self.is_in_a_turn = self.is_busy = self.has_ended = False
        self._pool, self._setup = pool, (plan.model, plan.options, settings)
        self._link: Link | None = None
        self._running: asyncio.Task[None] | None = None
        self._in_order, self._is_open = asyncio.Lock(), asyncio.Event()
        self._error: Exception | None = None  # for the reader, after the last event

    async def feed(self, samples: Samples) -> None:
        await self._steer("feed", samples)

    async def commit(self) -> bool:
        return await self._steer("commit")

    async def clear(self) -> None:
        await self._steer("clear")

    async def update(self, plan: LivePlan, settings: LiveSettings) -> None:
        self._setup = plan.model, plan.options, settings
        if self._running:
            await self._steer("update", *self._setup)

    async def end(self, error: Exception | None = None) -> None:
        if not self.has_ended:
            self._error = error
            with suppress(SaysoError):
                await self._steer("end")

    async def stop(self) -> None:
        self.has_ended = True
        if self._running:
            self._running.cancel()
        self._is_open.set()
        self.events.put_nowait(None)

    async def _steer(self, method: str, *arguments: Any) -> Any:
        async with self._in_order:
            if not (self._running or self.has_ended):
                self._running = asyncio.create_task(self._run(*self._setup))
            await self._is_open.wait()
            if self.has_ended or not self._link:
                raise self._error if isinstance(self._error, EngineCrashError) else SaysoError(ENDED)
            self.has_ended = method == "end"
            result, (self.is_in_a_turn, self.is_busy) = await self._link.call("steer", id(self), method, *arguments)
            return result

    async def _run(self, *setup: Any) -> None:
        async def take(item: tuple[LiveEvent | None, LiveState]) -> None:
            event, (self.is_in_a_turn, self.is_busy) = item
            self._is_open.set()
            if event:
                self.events.put_nowait(event)

        try:
            async with self._pool.least_busy(Priority.LIVE) as worker:
                assert worker.link
                self._link = worker.link
                await worker.link.call("live", id(self), *setup, on_item=take)
        except Exception as error:
            self._error = error
        finally:
            self.has_ended, self.is_in_a_turn, self.is_busy = True, False, False
            self._is_open.set()
            self.events.put_nowait(self._error)


class RemoteTextModel(TextModel):
    def __init__(self, runtime: LoopThread, pool: Pool, fields: dict[str, Any]) -> None:
        self._runtime, self._pool = runtime, pool
        vars(self).update(fields)

    def prepare(
        self,
        task: PoolingTask,
        texts: Text | Sequence[Text],
        queries: Text | Sequence[Text] = (),
        options: TextOptions | None = None,
    ) -> PoolingCall:
        asked = task, *(list(each) if isinstance(each, Iterator) else each for each in (texts, queries)), options
        tokens = self._runtime.wait(self._pool.call(Priority.SHORT, "count_tokens", self.name, asked))
        return PoolingCall(
            self._runtime, tokens, lambda urgency: self._pool.call(urgency, "pool", self.name, asked, urgency)
        )
