"""One recording in progress, for callers on any thread or event loop."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, aclosing, suppress
from types import MappingProxyType
from typing import Any, Protocol, Self, cast

from asr.core.errors import SaysoError
from asr.core.loop import LoopThread
from asr.core.results import Notice, Segment, Transcript


class Work(Protocol):
    """What is known of a recording, on this process's engine or on another's. See `Transcription` for each."""

    @property
    def warnings(self) -> tuple[Notice, ...]: ...
    @property
    def language_probabilities(self) -> Mapping[str, float]: ...
    @property
    def done_seconds(self) -> float: ...
    @property
    def expected_seconds(self) -> float | None: ...
    @property
    def queued_seconds(self) -> float | None: ...
    def transcript(self, segments: list[Segment]) -> Transcript: ...


Segments = Callable[[], AsyncGenerator[Segment]]


class Transcription:
    """Iterate for final segments in order, with `for` or `async for`. `result()` or `await` gives the transcript.

    Work begins at the first of these, or at `start`. It stops when the loop is left, or on `close`.
    """

    def __init__(self, work: Work, segments: Segments, runtime: LoopThread, temporary_files: ExitStack) -> None:
        self._work, self._make_segments = work, segments
        self._runtime = runtime
        self._temporary_files = temporary_files
        self._segments: list[Segment] = []
        self._ready: asyncio.Queue[Segment] = asyncio.Queue(maxsize=1)
        self._pump: asyncio.Task[None] | None = None

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Those so far."""
        return self._work.warnings

    @property
    def language_probabilities(self) -> Mapping[str, float]:
        """By code, for the opening speech. They are there with the first segment, if the language is detected."""
        return self._work.language_probabilities

    @property
    def done_seconds(self) -> float:
        """How far into the recording the segments have come."""
        return self._work.done_seconds

    @property
    def expected_seconds(self) -> float | None:
        """The length that the file's header claims, once it is open. Good for a progress bar only."""
        return self._work.expected_seconds

    @property
    def queued_seconds(self) -> float | None:
        """How long it waited for its turn among the active recordings. None until it has had it."""
        return self._work.queued_seconds

    def start(self) -> Self:
        """Begin the work now, and let it run ahead of the reader, however far."""
        self._runtime.wait(self._run_ahead())
        return self

    def __iter__(self) -> Iterator[Segment]:
        try:
            while segment := self._runtime.wait(self._next()):
                yield segment
        finally:
            self.abandon()

    async def __aiter__(self) -> AsyncIterator[Segment]:
        async with self:
            while segment := await self._runtime.wait_async(self._next()):
                yield segment

    def result(self) -> Transcript:
        with self:
            return self._runtime.wait(self._finish())

    def __await__(self) -> Generator[Any, None, Transcript]:
        async def result() -> Transcript:
            async with self:
                return await self._runtime.wait_async(self._finish())

        return result().__await__()

    def close(self) -> None:
        with suppress(SaysoError):  # a closed transcriber has stopped everything
            self._runtime.wait(self._stop())

    def abandon(self) -> None:
        """Close, without waiting. An abandoned iterator is finalised on any thread, or when no other is left."""
        self._runtime.start_unless_closed(self._stop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        with suppress(SaysoError):
            await self._runtime.wait_async(self._stop(), is_shielded=True)

    # The rest runs on the transcriber's own loop.

    def _started(self) -> asyncio.Task[None]:
        if self._pump is None:
            self._pump = asyncio.create_task(self._pump_segments())
            # An error is for the reader. If none comes, as when the program ends first, asyncio is not to print it.
            self._pump.add_done_callback(lambda pump: pump.cancelled() or pump.exception())
        return self._pump

    async def _run_ahead(self) -> None:
        if self._pump is None:
            self._ready = asyncio.Queue()
        self._started()

    async def _pump_segments(self) -> None:
        async with aclosing(self._make_segments()) as segments:
            async for segment in segments:
                self._segments.append(segment)
                await self._ready.put(segment)

    async def _next(self) -> Segment | None:
        pump = self._started()
        if self._ready.empty() and not pump.done():
            taking = asyncio.create_task(self._ready.get())
            try:
                await asyncio.wait([taking, pump], return_when=asyncio.FIRST_COMPLETED)
            finally:
                taking.cancel()
            if taking.done():
                return taking.result()
        if not self._ready.empty():
            return self._ready.get_nowait()
        if pump.cancelled():
            raise SaysoError("the transcription was closed before its end")
        return pump.result()

    async def _finish(self) -> Transcript:
        while await self._next():
            pass
        return self._work.transcript(self._segments)

    async def _stop(self) -> None:
        pump = self._started()
        if not pump.cancelling():
            pump.cancel()
        with self._temporary_files:
            await asyncio.gather(pump, return_exceptions=True)


class RefusedTranscription(Transcription):
    """Stands for a recording that was refused before any work, and raises the error when it is read."""

    warnings, done_seconds, expected_seconds, queued_seconds = (), 0.0, None, None
    language_probabilities = MappingProxyType[str, float]({})

    def __init__(self, error: SaysoError, runtime: LoopThread) -> None:
        super().__init__(cast(Work, None), cast(Segments, None), runtime, ExitStack())
        self._error = error

    async def _pump_segments(self) -> None:
        raise self._error
