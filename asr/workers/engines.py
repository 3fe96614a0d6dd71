"""`Engines`: a transcriber whose engines are in worker processes."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeVar

from asr.base_transcriber import BaseTranscriber, ReadAudio, Task, changed
from asr.core.checks import check_range
from asr.core.errors import EngineCrashError, ModelError
from asr.core.loop import LoopThread
from asr.core.options import Options
from asr.core.results import EngineStatus
from asr.core.settings import Settings
from asr.core.threads import Priority, current_priority
from asr.live.interface import LiveSettings
from asr.pipeline.admission import Slots, priority_of
from asr.text.marks import Find
from asr.transcription import Transcription
from asr.workers.link import Link
from asr.workers.placement import default_engines, place_engines
from asr.workers.pool import Pool, Worker
from asr.workers.process import Child
from asr.workers.remote import Description, LivePlan, RemoteRecording, RemoteStream, RemoteTextModel

STATUS_SECONDS = 0.25  # a worker that takes longer to answer counts with its last figures
MAX_UNLOAD_SECONDS = 10**7
_COUNTERS = ("encoder_runs", "encoder_cache_hits", "preemptions", "retries")

R = TypeVar("R")
Source = str | os.PathLike[str]


class Engines(BaseTranscriber):
    """Has the methods of a `Transcriber`, and does the work in `engines` processes, replacing any that dies.

    `threads` covers all the engines, as `memory_budget` does on a CPU, and `max_active` is for each. The default count
    follows the machine. After `unload_after` seconds with no work the processes end, and the next call starts them.
    `warm` is called with each one's `Transcriber` at the first start, and must be picklable.
    """

    def __init__(
        self,
        model: Source | Mapping[str, Source] | None = None,
        settings: Settings | None = None,
        *,
        engines: int | None = None,
        unload_after: float | None = None,
        warm: Callable[[Any], object] | None = None,
        **changes: Any,
    ) -> None:
        settings = changed(settings or Settings(), changes)
        check_range("unload_after", unload_after, 0, MAX_UNLOAD_SECONDS, above=True)
        self.engines = count = default_engines(settings) if engines is None else engines
        places, described = place_engines(count, settings), list[Description]()

        async def load(own: Settings, link: Link) -> None:
            is_first_start = len(described) < count
            description = await link.call("load", model, own, count, warm if is_first_start else None)
            described.extend([description] * is_first_start)

        workers = [Worker(number, place, partial(load, own)) for number, (place, own) in enumerate(places, start=1)]
        self._pool = Pool(workers, _make_worker, unload_after)
        self._runtime = LoopThread(count, ExitStack())
        try:
            self._runtime.wait(self._pool.start())
        except BaseException:
            self.close()
            raise
        device, memory, self.models, text_models = described[0]
        self.settings = replace(settings, device=device, max_active=places[0][1].max_active)
        totals = {each.name: sum(getattr(own.memory, each.name) for own in described) for each in fields(memory)}
        self.memory = replace(memory, **totals | {"window_bytes": memory.window_bytes})
        self.text_models = {each["name"]: RemoteTextModel(self._runtime, self._pool, each) for each in text_models}
        self._slots = Slots(self.settings.max_active)
        self._statuses: dict[Link, EngineStatus] = {}  # the last of each process
        self._counted = Counter[str]()  # by processes that have ended

    def run_beside_engine(self, function: Callable[..., R], *arguments: Any) -> R:
        return self._call(current_priority(), "run", function, arguments)

    def find_entities(self, text: str) -> list[Find]:
        return self._call(Priority.LONG, "find_entities", text)

    def download_models(self) -> list[ModelError]:
        return self._call(Priority.JOB, "download_models")

    @property
    def is_alive(self) -> bool:
        return self._pool.is_alive

    def status(self) -> EngineStatus:
        return self._runtime.wait(self._status())

    def _open(self, task: Task, read_audio: ReadAudio, temporary_files: ExitStack) -> Transcription:
        audio = read_audio()
        recording = RemoteRecording(task, audio, *self._call(priority_of(task.priority, False), "check", task, audio))
        segments = partial(recording.segments, self._pool, self._slots)
        return Transcription(recording, segments, self._runtime, temporary_files.pop_all())

    def _live_plan(self, model: str | None, options: Options) -> LivePlan:
        return LivePlan(model, options, self._call(Priority.LIVE, "check_live", model, options))

    def _live_stream(self, plan: LivePlan, settings: LiveSettings) -> RemoteStream:
        return RemoteStream(self._pool, plan, settings)

    def _call(self, priority: Priority, method: str, *arguments: Any) -> Any:
        return self._runtime.wait(self._pool.call(priority, method, *arguments), is_interruptible=True)

    async def _status(self) -> EngineStatus:
        """Add up the workers' figures. Those that count from the start never fall."""

        async def ask(link: Link) -> None:
            with suppress(TimeoutError, EngineCrashError):
                self._statuses[link] = await asyncio.wait_for(link.call("status"), STATUS_SECONDS)

        links = [worker.link for worker in self._pool.workers if worker.link and worker.is_ready]
        await asyncio.gather(*map(ask, links))
        for last in [self._statuses.pop(link) for link in list(self._statuses) if not link.is_open]:
            self._counted.update({name: getattr(last, name) for name in _COUNTERS})
        totals: dict[str, Any] = {
            each.name: self._counted[each.name] + sum(getattr(own, each.name) for own in self._statuses.values())
            for each in fields(EngineStatus)
        }
        return replace(EngineStatus(**totals), alive=self.is_alive, engines=len(links), restarts=self._pool.restarts)


def _make_worker() -> Child:
    from asr.workers.worker import EngineWorker  # with torch, which the front process does without

    return EngineWorker()
