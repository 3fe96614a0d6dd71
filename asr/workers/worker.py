"""What a worker process does for the pool: it holds a `Transcriber`, and runs on it what it is asked."""

import asyncio
import gc
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing, suppress
from typing import Any, NoReturn, TypeVar

import numpy as np

from asr.base_transcriber import NamedAudio, Task
from asr.core.errors import InputError, ModelError, OptionError
from asr.core.memory import release_memory_when
from asr.core.options import Options
from asr.core.results import EngineStatus, Notice, Transcript
from asr.core.settings import Settings
from asr.core.threads import Priority, PriorityThreadPools, use_threads_of
from asr.live.interface import LiveSettings
from asr.live.stream import LiveStream
from asr.loading.sharing import share_among
from asr.pipeline.intake import Intake
from asr.text.marks import Find
from asr.transcriber import Transcriber
from asr.workers.lending import Host, LendingClient
from asr.workers.link import Send
from asr.workers.process import Child
from asr.workers.remote import TEXT_MODEL_FIELDS, Description, LiveState, Progress

REPORT_SECONDS = 0.5
CALL_THREADS = 4  # of each priority

T = TypeVar("T")


class EngineWorker(Child):
    """Its methods begin on the link's loop, and cross to the pipeline's for the work."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(PriorityThreadPools(CALL_THREADS, "sayso-calls"))
        self._streams: dict[int, LiveStream] = {}
        self._working = 0

    async def load(
        self, models: Any, settings: Settings, engines: int, warm: Callable[[Transcriber], object] | None
    ) -> Description:
        self._engines = engines
        share_among(1 if settings.required_device == "cuda" else engines)
        self._transcriber = transcriber = await asyncio.to_thread(Transcriber, models, settings)
        self._host = Host(transcriber._runtime, transcriber._catalogue)
        if warm:
            await asyncio.to_thread(warm, transcriber)
        gc.freeze()  # or each full collection would walk the models, and stall all work
        self._tidying = asyncio.create_task(release_memory_when(lambda: self._has_engine() and not self._working))
        text_models = [
            {name: getattr(model, name) for name in TEXT_MODEL_FIELDS} for model in transcriber.text_models.values()
        ]
        return Description(transcriber.settings.device, transcriber.memory, transcriber.models, text_models)

    async def status(self) -> EngineStatus:
        return self._transcriber.status()

    async def find_entities(self, text: str) -> list[Find]:
        return await asyncio.to_thread(self._transcriber.find_entities, text)

    async def download_models(self) -> list[ModelError]:
        return await asyncio.to_thread(self._transcriber.download_models)

    async def check(self, task: Task, audio: NamedAudio) -> tuple[tuple[Notice, ...], bool]:
        """Raise if the model refuses the task. Returns the warnings, and whether the recording is long."""

        def check() -> tuple[tuple[Notice, ...], bool]:
            intake, _ = self._transcriber._intake(task, lambda: audio)
            warnings = intake.warnings
            with suppress(InputError, OptionError):  # the recording's own faults are raised when it is read
                return warnings, intake.is_long()
            return warnings, False

        use_threads_of(task.priority or "short")
        return await asyncio.to_thread(check)

    async def transcribe(
        self, send: Send, task: Task, audio: NamedAudio, may_lend: bool
    ) -> tuple[Transcript, Progress]:
        """Send each segment, and the progress before the first and now and then."""
        use_threads_of(task.priority or "short")
        intake, mode = await asyncio.to_thread(self._transcriber._intake, task, lambda: audio)
        if may_lend:
            intake.plan.engine = LendingClient(self._transcriber._runtime, task.options, self._engines, self._call_pool)

        async def report() -> NoReturn:
            while True:
                await asyncio.sleep(REPORT_SECONDS)
                await self._on_link(send((None, _progress(intake))))

        async def run() -> tuple[Transcript, Progress]:
            segments: list[Any] = []
            reporting = asyncio.create_task(report())
            try:
                async with aclosing(intake.segments(mode)) as upcoming:
                    async for segment in upcoming:
                        await self._on_link(send((segment, None if segments else _progress(intake))))
                        segments.append(segment)
            finally:
                reporting.cancel()
            return intake.transcript(segments), _progress(intake)

        return await self._on_pipeline(run())

    async def check_live(self, model: str | None, options: Options) -> list[Notice]:
        use_threads_of("live")
        return (await asyncio.to_thread(self._transcriber._live_plan, model, options)).warnings

    async def live(self, send: Send, key: int, model: str | None, options: Options, settings: LiveSettings) -> None:
        """Send the session's state once it is open, with each event, and now and then."""
        use_threads_of("live")
        plan = await asyncio.to_thread(self._transcriber._live_plan, model, options)
        self._streams[key] = stream = await asyncio.to_thread(self._transcriber._live_stream, plan, settings)

        async def run() -> None:
            event = None
            try:
                while self._has_engine():
                    await self._on_link(send((event, _state(stream))))
                    event = None
                    with suppress(TimeoutError):
                        async with asyncio.timeout(REPORT_SECONDS):
                            event = await stream.events.get()  # type: ignore[assignment]
                        if event is None:
                            return
            finally:
                await stream.stop()

        try:
            await self._on_pipeline(run())
        finally:
            del self._streams[key]

    async def steer(self, key: int, method: str, *arguments: Any) -> tuple[Any, LiveState]:
        """Call a method of a live session's stream."""
        stream = self._streams[key]
        if (
            method == "update"
        ):  # at once, so that it keeps its place among the calls. `check_live` has filled the caches
            model, options, settings = arguments
            arguments = self._transcriber._live_plan(model, options), settings
        return await self._on_pipeline(getattr(stream, method)(*arguments)), _state(stream)

    async def count_tokens(self, name: str, asked: tuple[Any, ...]) -> int:
        return (await asyncio.to_thread(self._transcriber.text_models[name].prepare, *asked)).tokens

    async def pool(self, name: str, asked: tuple[Any, ...], priority: Priority) -> list[np.ndarray]:
        call = await asyncio.to_thread(self._transcriber.text_models[name].prepare, *asked)
        return await self._on_pipeline(call._pool(priority))

    async def host(self, send: Send, key: object, clip: bytes) -> None:
        await self._on_pipeline(self._host.host(lambda item: self._on_link(send(item)), key, clip))

    async def answer(self, key: object, request: bytes) -> bytes | None:
        return await self._on_pipeline(self._host.answer(key, request))

    async def _call_pool(self, method: str, *arguments: Any, on_item: Callable[[Any], None] | None = None) -> Any:
        """Call from the pipeline's loop, on which `on_item` is called too."""
        loop = asyncio.get_running_loop()

        async def take(item: Any) -> None:
            loop.call_soon_threadsafe(on_item, item)  # type: ignore[arg-type]

        return await self._on_link(self.link.call(method, *arguments, on_item=take if on_item else None))

    def _on_link(self, coroutine: Any) -> Awaitable[Any]:
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, self._loop))

    async def _on_pipeline(self, coroutine: Coroutine[Any, Any, T]) -> T:
        self._working += 1
        try:
            return await self._transcriber._runtime.wait_async(coroutine)
        finally:
            self._working -= 1
            self._has_engine()

    def _has_engine(self) -> bool:
        """End the process if its engine has stopped, as after a fault of the card, so that it is replaced."""
        if not self._transcriber.is_alive:
            os._exit(1)
        return True


def _progress(intake: Intake) -> Progress:
    return Progress(intake.warnings, intake.language_probabilities, intake.done_seconds, intake.expected_seconds)


def _state(stream: LiveStream) -> LiveState:
    return LiveState(stream.is_in_a_turn, stream.is_busy)
