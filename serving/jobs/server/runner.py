"""Running the server's batches in the background, behind its live requests."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext, suppress
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any

from serving.http import recordings, replies
from serving.http.errors import ApiError, as_api_error, log
from serving.http.orders import parse_order
from serving.jobs.database import Database
from serving.jobs.server import lines, media, state
from serving.jobs.server.batches import Batches
from serving.jobs.server.files import Files
from serving.jobs.server.schemas import Batch

if TYPE_CHECKING:
    from serving.http.service import Service

LINES_AT_ONCE = 16  # among all batches, which take turns
LONG_LINES_AT_ONCE = 2  # each fills the engine's batch alone, and is lost whole in a crash
LONG_SECONDS = 300
ROUND_SECONDS = 10  # between looks for what has expired, and for batches that a full disk has held up


@asynccontextmanager
async def run_jobs(service: "Service") -> AsyncIterator["Jobs | None"]:
    """Lines in progress at the end are dropped, and run again after the next start."""
    if not service.settings.data_dir:
        yield None
        return
    with closing(state.open_state(Path(service.settings.data_dir).expanduser())) as database:
        jobs = Jobs(database, service)
        running = asyncio.create_task(jobs.run())
        try:
            yield jobs
        finally:
            running.cancel()
            await asyncio.wait([running])


class Jobs:
    def __init__(self, database: Database, service: "Service") -> None:
        self.files = Files(database)
        self.batches = Batches(database, self.files)
        self._service = service
        self._seats = asyncio.Semaphore(LINES_AT_ONCE)
        self._long_seats = asyncio.Semaphore(LONG_LINES_AT_ONCE)
        self._changed = asyncio.Event()

    def wake(self) -> None:
        """A batch has been created or cancelled."""
        self._changed.set()

    async def run(self) -> None:
        working: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                self._changed.clear()
                try:
                    await self._round(working)
                except Exception as error:
                    log.error("Batches are held up, and will be tried again: %s", error)
                with suppress(TimeoutError):
                    async with asyncio.timeout(ROUND_SECONDS):
                        await self._changed.wait()
        finally:
            for task in working.values():
                task.cancel()
            await asyncio.gather(*working.values(), return_exceptions=True)

    async def _round(self, working: dict[str, asyncio.Task[None]]) -> None:
        """Bring what runs into line with the database. A restart is then nothing special."""
        await asyncio.to_thread(self.files.delete_expired)
        await asyncio.to_thread(self.batches.delete_expired)
        for batch in await asyncio.to_thread(self.batches.unfinished):
            counts, task = batch.request_counts, working.get(batch.id)
            has_lines_left = counts.completed + counts.failed < counts.total
            if batch.status == "in_progress" and has_lines_left and state.now() < batch.expires_at:
                if task is None or task.done():
                    working[batch.id] = asyncio.create_task(self._run_batch(batch))
                continue
            if task:
                task.cancel()
                await asyncio.wait([working.pop(batch.id)])
            await asyncio.to_thread(self.batches.end, batch.id)

    async def _run_batch(self, batch: Batch) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for number in await asyncio.to_thread(self.batches.waiting_lines, batch.id):
                    await self._seats.acquire()
                    line = group.create_task(self._run_line(batch, number))
                    line.add_done_callback(lambda _: self._seats.release())
        except ExceptionGroup as errors:
            log.error("The batch %s is held up, and will be tried again: %s", batch.id, errors.exceptions[0])
        else:
            self.wake()

    async def _run_line(self, batch: Batch, number: int) -> None:
        transcriber = self._service.transcriber
        line = await asyncio.to_thread(self.batches.line, batch.id, number)
        try:
            status, body = 200, await self._transcribe(line.body, batch.endpoint.endswith("/translations"))
        except Exception as error:
            failure = as_api_error(error)
            if failure.status == HTTPStatus.INSUFFICIENT_STORAGE or not transcriber.status().alive:
                raise  # the line is not at fault, so it waits
            status, body = failure.status, failure.body
        await asyncio.to_thread(
            self.batches.record, batch.id, number, status == 200, lines.answered(line, status, body)
        )

    async def _transcribe(self, body: dict[str, Any], translate: bool) -> Any:
        transcriber, settings = self._service.transcriber, self._service.settings
        max_seconds = settings.max_audio_seconds
        fields = {name: value for name, value in body.items() if name not in media.AUDIO_FIELDS}
        order = await asyncio.to_thread(parse_order, fields, transcriber.models, translate=translate)
        if order.stream:
            raise ApiError(400, "a batch's line cannot be streamed", param="stream", code="unsupported_value")
        async with media.audio_of(body, self.files, settings) as audio:
            seconds = await asyncio.to_thread(recordings.inspect, audio.path, audio.name, order, max_seconds)
            options = recordings.stopping_past(order.options, max_seconds)
            async with self._long_seats if (seconds or 0) > LONG_SECONDS else nullcontext():
                transcription = await asyncio.to_thread(
                    transcriber.stream, audio.path, options, model=order.model, name=audio.name, priority="job"
                )
                transcript = await transcription
        self._service.metrics.count(transcript, options.start)
        if transcript.duration > max_seconds:
            raise recordings.too_long(audio.name, max_seconds)
        return await asyncio.to_thread(replies.reply_body, order, transcript)
