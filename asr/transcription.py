"""One recording in progress, for callers on any thread or event loop."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Generator, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, aclosing, suppress
from typing import Any, Self, TypeVar

from asr.core.errors import SaysoError
from asr.core.results import Notice, Segment, Transcript
from asr.pipeline.run import Run

T = TypeVar("T")
CLOSED = "the transcriber has been closed"


class Transcription:
    """Iterate for final segments in order, with `for` or `async for`. `result()` or `await` gives the transcript.

    Work begins at the first of these. It stops when the loop is left, or on `close`.
    """

    def __init__(self, run: Run, loop: asyncio.AbstractEventLoop, temporary_files: ExitStack) -> None:
        self._run = run
        self._loop = loop
        self._temporary_files = temporary_files
        self._segments: list[Segment] = []
        self._ready: asyncio.Queue[Segment] = asyncio.Queue(maxsize=1)
        self._pump: asyncio.Task[None] | None = None

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Those so far."""
        return self._run.warnings

    @property
    def done_seconds(self) -> float:
        """How far into the recording the segments have come."""
        return min((channel.done_seconds for channel in self._run.channels), default=0.0)

    @property
    def expected_seconds(self) -> float | None:
        """The length that the file's header claims, once it is open. Good for a progress bar only."""
        return next((channel.recording.expected_seconds for channel in self._run.channels), None)

    def __iter__(self) -> Iterator[Segment]:
        try:
            while segment := self._wait(self._next()):
                yield segment
        finally:
            # With no wait: an abandoned iterator is finalised on any thread, or when no other thread is left.
            if not self._loop.is_closed():
                self._call(self._stop())

    async def __aiter__(self) -> AsyncIterator[Segment]:
        async with self:
            while segment := await self._await(self._next()):
                yield segment

    def result(self) -> Transcript:
        with self:
            return self._wait(self._finish())

    def __await__(self) -> Generator[Any, None, Transcript]:
        async def result() -> Transcript:
            async with self:
                return await self._await(self._finish())

        return result().__await__()

    def close(self) -> None:
        with suppress(SaysoError):  # a closed transcriber has stopped everything
            self._wait(self._stop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        with suppress(SaysoError):
            await self._await(self._stop(), shielded=True)

    def _wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        try:
            return self._call(coroutine).result()
        except CancelledError:
            raise SaysoError(CLOSED) from None

    async def _await(self, coroutine: Coroutine[Any, Any, T], shielded: bool = False) -> T:
        future = asyncio.wrap_future(self._call(coroutine))
        try:
            return await (asyncio.shield(future) if shielded else future)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():  # by the caller, not by the transcriber's end
                raise
            raise SaysoError(CLOSED) from None

    def _call(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop.is_closed():
            coroutine.close()
            raise SaysoError(CLOSED)
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    # The rest runs on the transcriber's own loop.

    def _started(self) -> asyncio.Task[None]:
        if self._pump is None:
            self._pump = asyncio.create_task(self._pump_segments())
        return self._pump

    async def _pump_segments(self) -> None:
        async with aclosing(self._run.segments()) as segments:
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
        return self._run.transcript(self._segments)

    async def _stop(self) -> None:
        pump = self._started()
        if not pump.cancelling():
            pump.cancel()
        with self._temporary_files:
            await asyncio.gather(pump, return_exceptions=True)
