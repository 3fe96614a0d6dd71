"""A live session's work, on the pipeline's loop: audio into turns, and turns into events, one turn after another."""

import asyncio
from collections.abc import Awaitable, Callable

import numpy as np

from asr.audio import Samples, VoiceDetector
from asr.audio.chunks import ChunkResampler
from asr.audio.window import FRAME_SAMPLES
from asr.core.errors import SaysoError
from asr.core.threads import use_threads_of
from asr.live.interface import ENDED, LiveEvent, LiveSettings
from asr.live.turn_text import HeardLanguages, TurnText, longest_frames
from asr.live.turns import Turn, TurnCutter
from asr.pipeline.plan import Plan

TurnMode = Callable[[Turn, TurnText, Callable[[], None]], Awaitable[None]]


class LiveStream:
    def __init__(self, plan: Plan, settings: LiveSettings, transcribe_turn: TurnMode) -> None:
        self.cutter = TurnCutter(plan, settings)
        self.events: asyncio.Queue[LiveEvent | Exception | None] = asyncio.Queue()  # None is the end
        self._transcribe_turn = transcribe_turn
        self._resampler, self._detector = ChunkResampler(), VoiceDetector()
        self._part_frame = np.zeros(0, np.float32)  # samples that wait for the rest of their frame
        self._languages = HeardLanguages()
        self._input = asyncio.Lock()  # keeps audio, commits and settings in the order of their calls
        self._changed = asyncio.Event()
        self._announced: dict[Turn, set[str]] = {}
        self._transcribing: asyncio.Task[None] | None = None  # the first of the cutter's turns
        self._worker: asyncio.Task[None] | None = None
        self.has_ended = False
        self._source_error: Exception | None = None

    @property
    def is_in_a_turn(self) -> bool:
        return self.cutter.current.is_open

    @property
    def is_busy(self) -> bool:
        return len(self.cutter.turns) > self.is_in_a_turn

    async def feed(self, samples: Samples) -> None:
        async with self._input:
            self._check_open()
            for first in range(0, samples.array.shape[1], samples.rate):  # a call may bring more than may be buffered
                await self._take(samples.part(first, first + samples.rate))
                while self._backlog_seconds() > self.cutter.current.settings.max_buffer_seconds:
                    await self._next_change()
                self._check_open()

    async def commit(self) -> bool:
        async with self._input:
            self._check_open()
            await self._take(None)
            turn, previous = self.cutter.current, self.cutter.previous
            if not turn.is_open:
                # The caller's own voice detector may only be ending the turn that silence has just ended.
                repeats = previous and previous.is_detected and not previous.is_committed and self._may_count(previous)
                if repeats or not len(turn.window.samples):
                    return False
                self.cutter.open(is_detected=False)
            turn.is_committed = True
            self.cutter.close()
            self._announce()
            while self._backlog_seconds() > turn.settings.max_buffer_seconds:
                await self._next_change()
            return True

    async def clear(self) -> None:
        async with self._input:
            self._check_open()
            await self._take(None)
            turn, turns = self.cutter.current, self.cutter.turns
            turn.is_cleared, turn.is_detected = True, False
            self.cutter.close()
            turn.drop(len(turn.window.voice))
            if turns and turn is turns[0] and self._transcribing:
                self._transcribing.cancel()
            self.events.put_nowait(LiveEvent("cleared", turn.number))

    async def update(self, plan: Plan, settings: LiveSettings) -> None:
        async with self._input:
            self.cutter.current.plan, self.cutter.current.settings = plan, settings

    async def end(self, error: Exception | None = None) -> None:
        """Finish the audio so far. An `error` of its source is raised to the reader after the last event."""
        async with self._input:
            if self.has_ended:
                return
            await self._take(None)
            self.has_ended, self._source_error = True, error
            if (turn := self.cutter.current).is_open:
                turn.is_committed = not turn.is_detected
                self.cutter.close()
            self._announce()

    async def stop(self) -> None:
        self.has_ended = True
        if self._worker:
            self._worker.cancel()
            await asyncio.gather(self._worker, return_exceptions=True)
        self.cutter.turns.clear()
        self._changed.set()
        self.events.put_nowait(None)

    async def _take(self, samples: Samples | None) -> None:
        """Pass audio to the cutter. None passes on what resampling and framing have held back."""
        use_threads_of("live")
        self._worker = self._worker or asyncio.create_task(self._work())
        self.cutter.add(*await asyncio.to_thread(self._measure, samples))
        self._announce()

    def _measure(self, samples: Samples | None) -> tuple[np.ndarray, np.ndarray]:
        """Return 16 kHz samples, and their voice activity."""
        fresh = self._resampler.convert(samples) if samples else self._resampler.flush()
        waiting = np.concatenate([self._part_frame, fresh])
        count = len(waiting) - len(waiting) % FRAME_SAMPLES if samples else len(waiting)
        taken, self._part_frame = waiting[:count], waiting[count:]
        return taken, self._detector.probabilities(np.pad(taken, (0, -count % FRAME_SAMPLES)))

    async def _work(self) -> None:
        turns = self.cutter.turns
        while turns or not self.has_ended:
            if not turns:
                await self._next_change()
                continue
            self._transcribing = asyncio.create_task(self._transcribe(turns[0]))
            await asyncio.gather(self._transcribing, return_exceptions=True)  # `clear` may cancel it
            self._announced.pop(turns.popleft(), None)
            self._announce()
        self.events.put_nowait(self._source_error)

    async def _transcribe(self, turn: Turn) -> None:
        text = TurnText(turn, self._languages, self._emit)
        try:
            await self._transcribe_turn(turn, text, self._announce)
            transcript = text.transcript()
        except Exception as error:
            turn.is_speech = True
            self._emit(LiveEvent("failed", turn.number, error=error))
            while turn.is_open:  # the rest of its audio is not to pile up
                turn.drop(len(turn.window.voice))
                await self._next_change()
            return
        if turn.is_speech or turn.is_committed:
            self._emit(LiveEvent("completed", turn.number, transcript.text, turn.start, turn.end, None, transcript))

    def _emit(self, event: LiveEvent) -> None:
        self._announce()
        if not self.cutter.turns[0].is_cleared:
            self.events.put_nowait(event)

    def _announce(self) -> None:
        """Report where turns have begun and ended. One that may still prove to be a noise holds up those after it."""
        self._changed.set()
        for turn in self.cutter.turns:
            if turn.is_cleared:
                continue
            if not (turn.is_speech or turn.is_committed):
                return
            is_spoken, announced = turn.is_detected and turn.is_speech, self._announced.setdefault(turn, set())
            events = [LiveEvent("speech_started", turn.number, start=turn.start)] * is_spoken
            if not turn.is_open:
                events += [LiveEvent("speech_stopped", turn.number, end=turn.end)] * is_spoken
                events += [LiveEvent("committed", turn.number, start=turn.start, end=turn.end)]
            for event in events:
                if event.type not in announced and "committed" not in announced:
                    announced.add(event.type)
                    self.events.put_nowait(event)

    def _may_count(self, turn: Turn) -> bool:
        return turn.is_speech or turn in self.cutter.turns

    def _backlog_seconds(self) -> float:
        """Return the audio that waits for a decode. A turn counts for a second at least, which bounds their number."""
        waiting = [
            turn for turn in self.cutter.turns if not turn.is_open or len(turn.window.voice) > longest_frames(turn)
        ]
        return sum(max(1, turn.window.seconds) for turn in waiting)

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _check_open(self) -> None:
        if self.has_ended:
            raise SaysoError(ENDED)
