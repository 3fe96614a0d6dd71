"""One voice of a recording as an ordered stream of final segments. Its windows decode in parallel."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from asr.audio import Recording
from asr.audio.voice import run_network
from asr.audio.window import Window
from asr.core.results import Notice, Segment
from asr.engine.requests import Priority
from asr.pipeline import seams
from asr.pipeline.admission import LONG_SECONDS, Admission
from asr.pipeline.cutter import cut_again, cut_windows
from asr.pipeline.diagnosis import Diagnosis
from asr.pipeline.fallback import WindowDecoder, context_tokens
from asr.pipeline.language import Labelled, LanguageTracker, check_given_language
from asr.pipeline.plan import Plan
from asr.pipeline.segments import Draft, draft_segments, to_segment
from asr.pipeline.spans import SpanRecord
from asr.pipeline.speakers import SpeakerTimeline
from asr.text.chinese import CHINESE


@dataclass
class _WindowJob:
    """A window on its way to segments. `parts` and `drafts` are there once it `is_decoded`, and `seam` at the end."""

    decoder: WindowDecoder
    language: str | None
    context: list[int]
    parts: list[Diagnosis] = field(default_factory=list)
    drafts: list[Draft] = field(default_factory=list)
    is_decoded: asyncio.Event = field(default_factory=asyncio.Event)
    seam: seams.Seam = field(default_factory=seams.Seam)


class Channel:
    def __init__(
        self,
        plan: Plan,
        recording: Recording,
        index: int,
        speaker: str | None,
        priority: Priority,
        admission: Admission,
    ) -> None:
        self.plan = plan
        self.recording = recording
        self.timeline = SpeakerTimeline([], speaker)  # diarization replaces it
        self.priority = priority
        self.admission = admission
        self.record = SpanRecord(index, plan.options.start)
        self._decoders: set[WindowDecoder] = set()
        self._reading = threading.Lock()

    async def segments(self) -> AsyncGenerator[Segment]:
        open_end: list[Draft] = []
        last_end = 0.0
        async with aclosing(self._finished_windows()) as jobs:
            async for job in jobs:
                window = job.decoder.window
                closed_end = seams.join_end(open_end, job.seam)
                final, open_end = seams.split_off_open_end(seams.join_start(job.drafts, job.seam, window), window)
                for draft, speaker in chain.from_iterable(map(self.timeline.split, closed_end + final)):
                    segment = to_segment(draft, speaker, last_end)
                    last_end = segment.end
                    yield segment
                for part in job.parts:
                    self.record.add(part)
        self.record.skip_until(self.recording.seconds)

    async def _finished_windows(self) -> AsyncGenerator[_WindowJob]:
        pending: asyncio.Queue[asyncio.Task[_WindowJob] | None] = asyncio.Queue()
        lookahead = asyncio.Semaphore(self.admission.lookahead_windows)
        producer = asyncio.create_task(self._start_windows(pending, lookahead))
        producer.add_done_callback(lambda _: pending.put_nowait(None))
        try:
            while window_task := await pending.get():
                yield await window_task
                lookahead.release()
            await producer
        finally:
            self.recording.stop_reading()
            unfinished = [producer, *filter(None, (pending.get_nowait() for _ in range(pending.qsize())))]
            for each in unfinished:
                each.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)
            for decoder in self._decoders:
                decoder.close()
            if not self.recording.is_closed:  # one that was read to its end has closed itself
                await asyncio.to_thread(self._close_recording)

    async def _start_windows(self, pending: asyncio.Queue, lookahead: asyncio.Semaphore) -> None:
        previous: _WindowJob | None = None
        async with aclosing(self._windows_with_languages()) as windows:
            async for decoder, language in windows:
                await lookahead.acquire()
                job = _WindowJob(decoder, language, await self._context_after(previous, language))
                decoding = self.admission.decoding_windows[decoder.priority]
                await decoding.acquire()
                window_task = asyncio.create_task(self._decode(job, previous))
                window_task.add_done_callback(lambda _, limit=decoding: limit.release())  # type: ignore[misc]
                pending.put_nowait(window_task)
                previous = job

    async def _context_after(self, previous: _WindowJob | None, language: str | None) -> list[int]:
        if previous is None:
            return self.plan.earlier_tokens
        if not (previous.language == language and self.plan.options.condition_on_previous_text):
            return []
        await previous.is_decoded.wait()
        went_wrong = any(part.is_repetitive or part.is_low_confidence for part in previous.parts)
        context = ([] if went_wrong else previous.context) + context_tokens(previous.parts)
        return context[-self.plan.model.capabilities.context_tokens :]

    async def _decode(self, job: _WindowJob, previous: _WindowJob | None) -> _WindowJob:
        plan, window = self.plan, job.decoder.window
        instruction = plan.with_earlier_text(plan.instruction(job.language), job.context)
        job.parts, _ = await asyncio.gather(job.decoder.decode(instruction), check_given_language(plan, job.decoder))
        if previous and job.language in CHINESE:
            await previous.is_decoded.wait()  # the first text may decide the script
        for part in job.parts:
            job.drafts += await draft_segments(plan, part)
            self._report_dropped_hints(part)
        job.is_decoded.set()
        if previous and window.lead_in_frames:
            await previous.is_decoded.wait()
            _, open_end = seams.split_off_open_end(previous.drafts, previous.decoder.window)
            job.seam = await seams.find_seam(plan, open_end, job.drafts, window)
        job.decoder.close()
        return job

    def _report_dropped_hints(self, part: Diagnosis) -> None:
        attempt = part.attempt
        if self.plan.instruction(None).context and not attempt.instruction.context:
            message = "the prompt led the model astray here, and was left out"
            self.plan.warnings.append(Notice("hint_unused", message, attempt.window.start, attempt.window.end))

    async def _windows_with_languages(self) -> AsyncGenerator[Labelled]:
        network = partial(self.plan.checkpoint.arrays, run_network)
        blocks = cut_windows(self.recording, self.plan.options.start, self.plan.cut_rules(), network)
        tracker = LanguageTracker(self.plan, self._open)

        def read_block() -> list[Window] | None:
            with self._reading:
                return next(blocks, None)

        while (windows := await asyncio.to_thread(read_block)) is not None:
            for window in windows:
                for labelled in self._fitting(await tracker.add(window)):
                    yield labelled
        for labelled in self._fitting(tracker.finish()):
            yield labelled

    def _fitting(self, labelled: list[Labelled]) -> Iterator[Labelled]:
        """Cut again the windows whose language has proved to take many tokens."""
        for decoder, language in labelled:
            windows = cut_again(decoder.window, self.plan.cut_rules(language))
            if windows and windows[0] is decoder.window:
                yield decoder, language
            else:
                decoder.close()
                yield from ((self._open(window), language) for window in windows)

    def _close_recording(self) -> None:
        with self._reading:  # a cancelled read may not have seen `stop_reading` yet
            self.recording.close()

    def _open(self, window: Window) -> WindowDecoder:
        # A header may not say that the recording is long.
        is_long = self.priority is Priority.SHORT and window.start - self.plan.options.start > LONG_SECONDS
        decoder = WindowDecoder(self.plan, window, Priority.LONG if is_long else self.priority)
        self._decoders = {each for each in self._decoders if each.is_open} | {decoder}
        return decoder
