"""A live session, for callers on any thread or event loop."""

import asyncio
import io
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import numpy as np

from asr.audio import Samples, as_samples
from asr.audio.chunks import read_bytes, read_container
from asr.core.errors import InputError, OptionError
from asr.core.loop import LoopThread
from asr.core.options import Options
from asr.core.results import Notice
from asr.live.interface import LiveEvent, LiveSettings

if TYPE_CHECKING:
    from asr.live.stream import LiveStream
    from asr.workers.remote import RemoteStream

LiveAudio = Iterable[Any] | AsyncIterable[Any] | BinaryIO
FILE_OPTIONS = ("start", "end", "audio_track", "split_channels", "diarize", "redact", "redact_phrases")


class LiveSession:
    """Takes audio as it is spoken. Iterate for its events, with `for` or `async for`; leaving the loop closes it.

    Each method that can wait has a twin for event loops, whose name starts with `a`.
    """

    def __init__(
        self,
        runtime: LoopThread,
        make_plan: Callable[[str | None, Options], Any],
        make_stream: Callable[[Any, LiveSettings], "LiveStream | RemoteStream"],
        audio: LiveAudio | None,
        options: Options,
        model: str | None,
        sample_rate: int | None,
        settings: LiveSettings | None,
    ) -> None:
        is_stream = hasattr(audio, "read") or isinstance(audio, Iterable | AsyncIterable)
        if audio is not None and (not is_stream or isinstance(audio, str | bytes) or hasattr(audio, "__array__")):
            raise InputError(f"live audio is an iterable of chunks or a binary stream, not {type(audio).__name__}")
        if isinstance(audio, io.TextIOBase):
            raise InputError("a stream of live audio must be open in binary mode, as sys.stdin.buffer is")
        as_samples(np.zeros(0), sample_rate)  # refuses a wrong rate now
        self._runtime, self._make_plan, self._source, self._sample_rate = runtime, make_plan, audio, sample_rate
        plan = self._plan(model, options)
        self._stream = make_stream(plan, settings or LiveSettings())
        # Of the hints that the model cannot use. Those of the audio come with each turn's transcript.
        self.warnings: tuple[Notice, ...] = tuple(plan.warnings)
        self._half_sample = b""  # a chunk of bytes may end in the middle of one

    @property
    def is_in_a_turn(self) -> bool:
        return self._stream.is_in_a_turn

    @property
    def has_ended(self) -> bool:
        """Whether it takes no more audio."""
        return self._stream.has_ended

    @property
    def is_busy(self) -> bool:
        """Whether a turn that has ended is still being transcribed."""
        return self._stream.is_busy

    def feed(self, chunk: Any, sample_rate: int | None = None) -> None:
        """Add an array, or bytes of 16-bit mono PCM. It waits while more than `max_buffer_seconds` are behind."""
        self._runtime.wait(self._stream.feed(self._samples(chunk, sample_rate)))

    async def afeed(self, chunk: Any, sample_rate: int | None = None) -> None:
        await self._runtime.wait_async(self._stream.feed(self._samples(chunk, sample_rate)))

    def commit(self) -> bool:
        """End the turn. False if there is none: no audio since a commit, or no speech since silence ended one."""
        self._half_sample = b""
        return self._runtime.wait(self._stream.commit())

    async def acommit(self) -> bool:
        self._half_sample = b""
        return await self._runtime.wait_async(self._stream.commit())

    def clear(self) -> None:
        """Discard the turn in progress."""
        self._half_sample = b""
        self._runtime.start(self._stream.clear())

    def update(self, options: Options, *, model: str | None = None, settings: LiveSettings | None = None) -> None:
        """Replace the options, model and settings, from the turn in progress on. If it raises, nothing changes."""
        plan = self._plan(model, options)
        self._runtime.start(self._stream.update(plan, settings or LiveSettings()))
        self.warnings = tuple(plan.warnings)

    def end(self) -> None:
        """Say that no more audio will come. The events end after the last words."""
        self._runtime.start(self._stream.end())

    def close(self) -> None:
        """Stop at once, without the last words."""
        self._runtime.start_unless_closed(self._stream.stop())

    def __iter__(self) -> Iterator[LiveEvent]:
        if isinstance(self._source, AsyncIterable):
            raise InputError("audio from an async iterable needs `async for`")
        self._start_reading_thread()
        with self:
            while event := _raising(self._runtime.wait(self._stream.events.get())):
                if event.error:
                    raise event.error
                yield event

    async def __aiter__(self) -> AsyncIterator[LiveEvent]:
        with self:
            async for event in self.events_and_failures():
                if event.error:
                    raise event.error
                yield event

    async def events_and_failures(self) -> AsyncIterator[LiveEvent]:
        """Yield the events, with a `failed` one for a turn that fails, after which the session goes on."""
        reading = None
        if isinstance(self._source, AsyncIterable):
            reading = asyncio.create_task(self._read_async(self._source))
        else:
            self._start_reading_thread()
        try:
            while event := _raising(await self._runtime.wait_async(self._stream.events.get())):
                yield event
        finally:
            self.close()
            if reading:
                reading.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _plan(self, model: str | None, options: Options) -> Any:
        for name in FILE_OPTIONS:
            if getattr(options, name) != getattr(Options(), name):
                raise OptionError(f"{name} is for recordings, and not for live audio", name)
        return self._make_plan(model, options)

    def _samples(self, chunk: Any, sample_rate: int | None) -> Samples:
        if isinstance(chunk, bytes | bytearray | memoryview):
            data = self._half_sample + bytes(chunk)
            chunk, self._half_sample = np.frombuffer(data, "<i2", len(data) // 2), data[len(data) // 2 * 2 :]
        samples = as_samples(chunk, self._sample_rate if sample_rate is None else sample_rate, "a chunk")
        if samples.array.dtype.kind == "f" and samples.full_scale != 1:
            raise InputError("a chunk: float samples must be from -1 to 1")  # each chunk would get a scale of its own
        return samples

    def _start_reading_thread(self) -> None:
        source, self._source = self._source, None
        if source is not None:  # a daemon, since a pipe or a device may never return
            threading.Thread(target=self._read, args=[source], name="sayso-live-input", daemon=True).start()

    def _read(self, source: Any) -> None:
        if hasattr(source, "read"):
            source = read_bytes(source) if self._sample_rate else read_container(source, "the stream")
        try:
            for chunk in source:
                self.feed(chunk)
        except Exception as error:
            self._end_with(error)
        else:
            self._end_with(None)

    async def _read_async(self, source: AsyncIterable[Any]) -> None:
        try:
            async for chunk in source:
                await self.afeed(chunk)
        except Exception as error:
            self._end_with(error)
        else:
            self._end_with(None)

    def _end_with(self, error: Exception | None) -> None:
        self._runtime.start_unless_closed(self._stream.end(error))


def _raising(item: LiveEvent | Exception | None) -> LiveEvent | None:
    if isinstance(item, Exception):
        raise item
    return item
