"""Running the server's batches in the background, behind its live requests."""

import asyncio
import json
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing, nullcontext, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from asr.utils import use_threads_of
from serving.http import recordings, replies
from serving.http.batches import lines, media, state
from serving.http.batches.batch_store import BatchStore, WaitingLine
from serving.http.batches.file_store import FileStore
from serving.http.batches.schemas import Batch
from serving.http.errors import ApiError, as_api_error, log
from serving.http.pooling import replies as text_replies
from serving.http.pooling.fields import EmbeddingFields
from serving.http.pooling.prepared import prepare
from serving.http.service import Service
from serving.http.transcription_request import parse_request
from serving.jobs.database import Database, StorageError
from serving.jobs.executor import ITEMS_AT_ONCE, run_items

MAX_CRASHES = 4  # the first may be another line's fault, and the others an operator's
ROUND_SECONDS = 10  # between looks for what has expired, and for batches that a full disk has held up


@asynccontextmanager
async def run_jobs(service: Service) -> AsyncIterator["Jobs | None"]:
    """Run the batches meanwhile. Lines in progress at the end are stopped, and resume after the next start."""
    if not service.settings.data_dir:
        yield None
        return
    with closing(state.open_state(Path(service.settings.data_dir).expanduser())) as database:
        jobs = Jobs(database, service)
        jobs.batches.count_crashes()
        running = asyncio.create_task(jobs.run())
        try:
            yield jobs
        finally:
            running.cancel()
            await asyncio.wait([running])
            await asyncio.to_thread(jobs.batches.mark_all_stopped)


class Jobs:
    def __init__(self, database: Database, service: Service) -> None:
        self.files = FileStore(database)
        self.batches = BatchStore(database, self.files)
        self._service = service
        self._working: dict[str, asyncio.Task[None]] = {}  # by batch
        self._suspect = asyncio.Lock()  # lines that ran during a crash go one at a time, to show which is at fault
        self._changed = asyncio.Event()

    def wake(self) -> None:
        """Look at the batches again, since one has been created or cancelled."""
        self._changed.set()

    async def run(self) -> None:
        use_threads_of("job")
        try:
            while True:
                self._changed.clear()
                try:
                    await self._round()
                except Exception as error:
                    log.error("Batches are held up, and will be tried again: %s", error)
                with suppress(TimeoutError):
                    async with asyncio.timeout(ROUND_SECONDS):
                        await self._changed.wait()
        finally:
            for task in self._working.values():
                task.cancel()
            await asyncio.gather(*self._working.values(), return_exceptions=True)

    async def _round(self) -> None:
        """Bring what runs into line with the database. A restart is then nothing special."""
        await asyncio.to_thread(self.files.delete_expired)
        await asyncio.to_thread(self.batches.delete_expired)
        for batch in await asyncio.to_thread(self.batches.unfinished):
            counts, task = batch.request_counts, self._working.get(batch.id)
            has_lines_left = counts.completed + counts.failed < counts.total
            if batch.status == "in_progress" and has_lines_left and state.now() < batch.expires_at:
                if task is None or task.done():
                    self._working[batch.id] = asyncio.create_task(self._run_batch(batch))
                continue
            if task:
                task.cancel()
                await asyncio.wait([self._working.pop(batch.id)])
            await asyncio.to_thread(self.batches.end, batch.id)

    async def _run_batch(self, batch: Batch) -> None:
        try:
            waiting_lines = await asyncio.to_thread(self.batches.waiting_lines, batch.id)
            await run_items(waiting_lines, partial(self._run_line, batch), self._has_room)
        except Exception as error:
            log.error("The batch %s is held up, and will be tried again: %s", batch.id, error)
        else:
            self.wake()

    def _has_room(self, lines_in_progress: Collection[WaitingLine]) -> bool:
        """Whether a batch has less than its share. A new one gets that without waiting for the others' lines."""
        return len(lines_in_progress) < max(1, ITEMS_AT_ONCE // len(self._working))

    async def _run_line(self, batch: Batch, waiting: WaitingLine) -> None:
        transcriber = self._service.transcriber
        line = await asyncio.to_thread(self.batches.line, batch.id, waiting.number)
        checkpoint = self.batches.checkpoint(batch.id, waiting.number)
        try:
            if waiting.crashes >= MAX_CRASHES:
                raise ApiError(500, f"the server died {waiting.crashes} times while this line ran", code="line_crashed")
            async with self._suspect if waiting.crashes else nullcontext():
                await asyncio.to_thread(self.batches.mark_running, batch.id, waiting.number)
                status, (body, warnings) = 200, await self._answer(batch.endpoint, line.body, checkpoint)
        except StorageError:
            raise
        except Exception as error:
            failure = as_api_error(error)
            if failure.status == HTTPStatus.INSUFFICIENT_STORAGE or not transcriber.is_alive:
                raise  # the line is not at fault, so it waits
            status, body, warnings = failure.status, failure.body, []
            fields = {"batch": batch.id, "line": waiting.number, "status": status, "code": failure.logged_code}
            log.warning("Line %(line)d of %(batch)s failed: %(status)d %(code)s", fields, extra={"fields": fields})
        output = lines.answered(line, status, body, warnings)
        await asyncio.to_thread(self.batches.record, batch.id, waiting.number, status == 200, output)

    async def _answer(self, endpoint: str, body: dict[str, Any], checkpoint: Path) -> tuple[Any, list[Any]]:
        """Return the body that a live request would get, and the warnings that its header would hold."""
        if endpoint == "/v1/embeddings":
            return await self._embed(body), []
        return await self._transcribe(body, endpoint.endswith("/translations"), checkpoint)

    async def _embed(self, body: dict[str, Any]) -> Any:
        prepared = await asyncio.to_thread(
            prepare, EmbeddingFields, json.dumps(body).encode(), self._service.transcriber
        )
        prepared.call.is_job = True
        prepared.outputs = await prepared.call
        response = await asyncio.to_thread(text_replies.embeddings, prepared)
        if response.media_type == text_replies.BYTES:
            raise ApiError(400, "a batch's line cannot hold bytes", param="encoding_format", code="unsupported_value")
        return json.loads(bytes(response.body))

    async def _transcribe(self, body: dict[str, Any], translate: bool, checkpoint: Path) -> tuple[Any, list[Any]]:
        service = self._service
        fields = {name: value for name, value in body.items() if name not in media.AUDIO_FIELDS}
        asked = await asyncio.to_thread(
            parse_request, fields, service.transcriber.models, service.defaults, translate=translate
        )
        if asked.stream:
            raise ApiError(400, "a batch's line cannot be streamed", param="stream", code="unsupported_value")
        async with media.audio_of(body, self.files, service.settings) as audio:
            transcription = await recordings.open_transcription(service, audio, asked, checkpoint)
            transcript = await recordings.finish(service, audio, asked, transcription)
        warnings = [replies.warning(notice) for notice in asked.warnings + transcript.warnings]
        return await asyncio.to_thread(replies.reply_body, asked, transcript), warnings
