"""One voice of a recording as windows with their languages, which a mode works on in parallel and reads in order."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, closing
from dataclasses import dataclass, field
from functools import partial

from asr.audio import Recording
from asr.audio.voice import run_network
from asr.audio.window import Window
from asr.engine.requests import Priority
from asr.pipeline import seams
from asr.pipeline.admission import LONG_SECONDS, Admission
from asr.pipeline.cutter import cut_again, cut_windows
from asr.pipeline.diagnosis import Diagnosis
from asr.pipeline.fallback import WindowDecoder, context_tokens
from asr.pipeline.language import Labelled, LanguageTracker
from asr.pipeline.plan import Plan
from asr.pipeline.segments import Draft
from asr.pipeline.spans import SpanRecord


@dataclass
class WindowJob:
    """A window on its way to segments. `parts` and `drafts` are there once it `is_decoded`, and `seam` at the end."""

    decoder: WindowDecoder
    language: str | None
    context: list[int]
    parts: list[Diagnosis] = field(default_factory=list)
    drafts: list[Draft] = field(default_factory=list)
    is_decoded: asyncio.Event = field(default_factory=asyncio.Event)
    seam: seams.Seam = field(default_factory=seams.Seam)


Work = Callable[[WindowJob, WindowJob | None], Awaitable[None]]  # on a window, given the one before


class Channel:
    def __init__(self, plan: Plan, recording: Recording, index: int, priority: Priority, admission: Admission) -> None:
        self.plan = plan
        self.recording = recording
        self.priority = priority
        self.admission = admission
        self.record = SpanRecord(index, plan.options.start)
        self.done_seconds = plan.options.start
        self._reading = threading.Lock()

    async def windows(self, work: Work) -> AsyncGenerator[WindowJob]:
        """Yield each window once the work on it is done."""
        pending: asyncio.Queue[asyncio.Task[WindowJob] | None] = asyncio.Queue()
        lookahead = asyncio.Semaphore(self.admission.lookahead_windows)
        producer = asyncio.create_task(self._start_windows(work, pending, lookahead))
        producer.add_done_callback(lambda _: pending.put_nowait(None))
        try:
            while window_task := await pending.get():
                yield (job := await window_task)
                self.done_seconds = job.decoder.window.end
                lookahead.release()
            await producer
            self.done_seconds = max(self.done_seconds, self.recording.seconds)
        finally:
            self.recording.stop_reading()
            unfinished = [producer, *filter(None, (pending.get_nowait() for _ in range(pending.qsize())))]
            for each in unfinished:
                each.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)
            if not self.recording.is_closed:  # one that was read to its end has closed itself
                await asyncio.to_thread(self.close, waits_for_reader=True)

    def close(self, waits_for_reader: bool = False) -> None:
        """Close the file, but never under a cancelled read that has not seen `stop_reading` yet."""
        if self._reading.acquire(blocking=waits_for_reader):
            try:
                self.recording.close()
            finally:
                self._reading.release()

    async def _start_windows(self, work: Work, pending: asyncio.Queue, lookahead: asyncio.Semaphore) -> None:
        async def finish(job: WindowJob, previous: WindowJob | None) -> WindowJob:
            await work(job, previous)
            job.decoder.close()
            return job

        previous: WindowJob | None = None
        async with aclosing(self._windows_with_languages()) as windows:
            async for decoder, language in windows:
                await lookahead.acquire()
                job = WindowJob(decoder, language, await self._context_after(previous, language))
                decoding = self.admission.decoding_windows[decoder.priority]
                await decoding.acquire()
                window_task = asyncio.create_task(finish(job, previous))
                window_task.add_done_callback(lambda _, limit=decoding: limit.release())  # type: ignore[misc]
                pending.put_nowait(window_task)
                previous = job

    async def _context_after(self, previous: WindowJob | None, language: str | None) -> list[int]:
        if previous is None:
            return self.plan.earlier_tokens
        if not (previous.language == language and self.plan.options.condition_on_previous_text):
            return []
        await previous.is_decoded.wait()
        went_wrong = any(part.is_repetitive or part.is_low_confidence for part in previous.parts)
        context = ([] if went_wrong else previous.context) + context_tokens(previous.parts)
        return context[-self.plan.model.capabilities.context_tokens :]

    async def _windows_with_languages(self) -> AsyncGenerator[Labelled]:
        with closing(LanguageTracker(self.plan, self._open)) as tracker:
            async with aclosing(self._windows_to_label(tracker)) as decoders:
                async for decoder in decoders:
                    for labelled in self._fitting(await tracker.add(decoder)):
                        yield labelled
            for labelled in self._fitting(tracker.finish()):
                yield labelled

    async def _windows_to_label(self, tracker: LanguageTracker) -> AsyncGenerator[WindowDecoder]:
        """Yield the windows in order. Probing encodes them, so several engines need several probes at once."""
        network = partial(self.plan.engine.checkpoint.arrays, run_network)
        blocks = cut_windows(self.recording, self.plan.options.start, self.plan.cut_rules(), network)
        most_ahead = min(self.plan.engine.probes_ahead, self.admission.lookahead_windows) if self.plan.candidates else 0
        ahead: deque[WindowDecoder] = deque()

        def read_block() -> list[Window] | None:
            with self._reading:
                return next(blocks, None)

        while (windows := await asyncio.to_thread(read_block)) is not None:
            for window in windows:
                ahead.append(self._open(window))
                if most_ahead:
                    tracker.ask_ahead(ahead[-1])
                if len(ahead) > most_ahead:
                    yield ahead.popleft()
        while ahead:
            yield ahead.popleft()

    def _fitting(self, labelled: list[Labelled]) -> Iterator[Labelled]:
        """Cut again the windows whose language has proved to take many tokens."""
        for decoder, language in labelled:
            windows = cut_again(decoder.window, self.plan.cut_rules(language))
            if windows and windows[0] is decoder.window:
                yield decoder, language
            else:
                decoder.close()
                yield from ((self._open(window), language) for window in windows)

    def _open(self, window: Window) -> WindowDecoder:
        # A header may not say that the recording is long.
        is_long = self.priority is Priority.SHORT and window.start - self.plan.options.start > LONG_SECONDS
        return WindowDecoder(self.plan, window, Priority.LONG if is_long else self.priority)
