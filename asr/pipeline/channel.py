"""One voice of a recording as an ordered stream of final segments. Its windows decode in parallel."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import NamedTuple

from asr.audio import Recording
from asr.core.results import Segment
from asr.engine.requests import Priority
from asr.engine.sizes import MAX_SEQUENCES
from asr.pipeline.cutter import cut_windows
from asr.pipeline.language import detect_language, heard_enough
from asr.pipeline.mending import WindowDecoder, unmended
from asr.pipeline.segments import finish
from asr.pipeline.task import Task
from asr.pipeline.window import Window

LOOKAHEAD_WINDOWS = 24  # cut but not yet read, so that a slow reader pauses decoding; more on a large GPU
DECODING_WINDOWS = 16  # in the engine at once, for each priority
SHORT_SECONDS = 60.0  # after this much of a recording, it gives way to shorter ones


class Decoded(NamedTuple):
    segments: list[Segment]
    end: float
    context: tuple[int, ...]  # text tokens for the next window


class Channel:
    def __init__(
        self,
        task: Task,
        recording: Recording,
        speaker: str | None,
        priority: Priority | None,
        seats: Mapping[Priority, asyncio.Semaphore],
    ) -> None:
        self.task = task
        self.recording = recording
        self.speaker = speaker
        self.priority = priority
        self.seats = seats
        self.done_seconds = task.options.start  # everything before this has been passed on
        self._decoders: set[WindowDecoder] = set()
        self._reading = threading.Lock()

    async def segments(self) -> AsyncGenerator[Segment]:
        pending: asyncio.Queue[asyncio.Task[Decoded] | None] = asyncio.Queue()
        lookahead = asyncio.Semaphore(LOOKAHEAD_WINDOWS * self.task.engine.engine.limits.sequences // MAX_SEQUENCES)
        producer = asyncio.create_task(self._start_windows(pending, lookahead))
        producer.add_done_callback(lambda _: pending.put_nowait(None))
        try:
            while window_task := await pending.get():
                decoded = await window_task
                for segment in decoded.segments:
                    yield segment
                self.done_seconds = decoded.end
                lookahead.release()
            await producer
            self.done_seconds = self.recording.seconds
        finally:
            unfinished = [producer, *filter(None, (pending.get_nowait() for _ in range(pending.qsize())))]
            for each in unfinished:
                each.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)
            for decoder in self._decoders:
                decoder.close()
            await asyncio.to_thread(self._close_recording)

    async def _start_windows(self, pending: asyncio.Queue, lookahead: asyncio.Semaphore) -> None:
        previous: asyncio.Task[Decoded] | None = None
        async with aclosing(self._with_language()) as decoders:
            async for decoder, language in decoders:
                await lookahead.acquire()
                context = (await previous).context if previous and self.task.options.condition_on_previous_text else ()
                seats = self.seats[decoder.priority]
                await seats.acquire()
                previous = asyncio.create_task(self._decode(decoder, language, context))
                previous.add_done_callback(lambda _, seats=seats: seats.release())  # type: ignore[misc]
                pending.put_nowait(previous)

    async def _decode(self, decoder: WindowDecoder, language: str | None, context: tuple[int, ...]) -> Decoded:
        instruction = self.task.instruction(language, context)
        segments: list[Segment] = []
        for attempt in await decoder.decode(instruction):
            self.task.warnings += unmended(attempt, instruction)
            segments += await finish(self.task, attempt, self.speaker)
            # Text that went wrong would lead the next window astray too.
            context = () if attempt.repetitive or attempt.unsure else context + attempt.text_tokens
        decoder.close()
        self._decoders.remove(decoder)
        window = decoder.window
        return Decoded(segments, window.start + window.seconds, context[-self.task.model.abilities.context_tokens :])

    async def _with_language(self) -> AsyncGenerator[tuple[WindowDecoder, str | None]]:
        """Windows are held back until there is enough speech to tell their language."""
        task, language = self.task, self.task.language
        held: list[WindowDecoder] = []
        heard: set[str] = set()
        async for window in self._windows():
            held.append(self._open(window))
            if task.detects_per_window or (task.candidates and not language and heard_enough(held)):
                heard.add(language := await detect_language(task, held, heard))
            while held and (language or not task.candidates):
                yield held.pop(0), language
        if held:
            language = await detect_language(task, held, heard)
        for decoder in held:
            yield decoder, language

    async def _windows(self) -> AsyncGenerator[Window]:
        options, max_samples = self.task.options, self.task.model.encoder.max_samples
        blocks = cut_windows(self.recording, options.start, max_samples, options.vad, self.task.detects_per_window)

        def read_block() -> list[Window] | None:
            with self._reading:
                return next(blocks, None)

        while (windows := await asyncio.to_thread(read_block)) is not None:
            for window in windows:
                yield window

    def _close_recording(self) -> None:
        with self._reading:  # a cancelled read still runs to the end of its block
            self.recording.close()

    def _open(self, window: Window) -> WindowDecoder:
        is_long = max(self.recording.expected_seconds or 0, window.start) - self.task.options.start > SHORT_SECONDS
        by_length = Priority.LONG if is_long else Priority.SHORT
        decoder = WindowDecoder(self.task, window, by_length if self.priority is None else self.priority)
        self._decoders.add(decoder)
        return decoder
