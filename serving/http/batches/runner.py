"""Running the server's batches in the background, behind its live requests."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, closing
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import Response

from serving.http import recordings, replies
from serving.http.batches import lines, media, state
from serving.http.batches.batch_store import BatchStore, WaitingLine
from serving.http.batches.callback_store import CallbackStore
from serving.http.batches.deliveries import Deliveries
from serving.http.batches.file_store import FileStore
from serving.http.batches.lines import InputLine
from serving.http.batches.rounds import Rounds
from serving.http.batches.schemas import Batch
from serving.http.deepgram import replies as deepgram_replies
from serving.http.deepgram.query import LISTEN, ListenQuery
from serving.http.errors import ApiError, as_api_error, log
from serving.http.pooling import replies as text_replies
from serving.http.pooling.fields import EmbeddingFields
from serving.http.pooling.prepared import prepare
from serving.http.recordings import Result
from serving.http.service import Service
from serving.http.transcription_request import TranscriptionRequest, parse_request
from serving.http.uploads import Upload
from serving.jobs.database import Database
from serving.jobs.runner import ITEMS_AT_ONCE, Job, JobRunner

MAX_CRASHES = 4  # the first may be another line's fault, and the others an operator's
ROUND_SECONDS = 10  # between looks for what has expired, and for batches that a full disk has held up


@asynccontextmanager
async def run_jobs(service: Service) -> AsyncIterator[None]:
    """Run the batches meanwhile. Lines in progress at the end are stopped, and resume after the next start."""
    if not service.settings.data_dir:
        yield
        return
    with closing(state.open_state(Path(service.settings.data_dir).expanduser())) as database:
        jobs = ServerJobs(database, service)
        jobs.batches.count_crashes()
        service.jobs = jobs
        running = [asyncio.create_task(jobs.run()), asyncio.create_task(jobs.deliveries.run())]
        try:
            yield
        finally:
            for task in running:
                task.cancel()
            await asyncio.wait(running)
            await asyncio.to_thread(jobs.batches.mark_all_stopped)


class ServerJobs(Rounds):
    """Keeps a job running for each unfinished batch in the store."""

    def __init__(self, database: Database, service: Service) -> None:
        super().__init__("Batches", ROUND_SECONDS)
        self.files = FileStore(database)
        self.batches = BatchStore(database, self.files)
        self.deliveries = Deliveries(CallbackStore(database), self.files, service.settings)
        self.service = service
        self._runner = JobRunner()

    async def _round(self) -> None:
        await asyncio.to_thread(self.files.delete_expired)
        await asyncio.to_thread(self.batches.delete_expired)
        for batch in await asyncio.to_thread(self.batches.unfinished):
            counts, task = batch.request_counts, self.working.get(batch.id)
            has_lines_left = counts.completed + counts.failed < counts.total
            if batch.status == "in_progress" and has_lines_left and state.now() < batch.expires_at:
                if task is None or task.done():
                    self.working[batch.id] = asyncio.create_task(self._run_batch(batch))
                continue
            if task:
                task.cancel()
                await asyncio.wait([self.working.pop(batch.id)])
            await asyncio.to_thread(self.batches.end, batch.id)
            self.deliveries.wake()
            self.wake()  # the next job has its turn

    async def _run_batch(self, batch: Batch) -> None:
        try:
            waiting_lines = await asyncio.to_thread(self.batches.waiting_lines, batch.id)
            await self._runner.run(LinesJob(batch, self), waiting_lines)
        except Exception as error:
            log.error("The batch %s is held up, and will be tried again: %s", batch.id, error)
        else:
            self.wake()


class LinesJob(Job[WaitingLine]):
    """A server's batch, as the runner sees it. A crash takes the server with it, so the store counts those."""

    max_crashes = MAX_CRASHES

    def __init__(self, batch: Batch, jobs: ServerJobs) -> None:
        self._batch, self._jobs, self._store, self._service = batch, jobs, jobs.batches, jobs.service

    def has_room(self, in_progress: Collection[WaitingLine]) -> bool:
        """Whether the batch has less than its share. A new one gets that without waiting for the others' lines."""
        return len(in_progress) < max(1, self._service.transcriber.engines * ITEMS_AT_ONCE // len(self._jobs.working))

    def earlier_crashes(self, item: WaitingLine) -> int:
        return item.crashes

    async def attempt(self, item: WaitingLine) -> None:
        transcriber = self._service.transcriber
        line = await asyncio.to_thread(self._store.start_line, self._batch.id, item.number)
        try:
            body, warnings = await self._answer(line.body, item.number)
        except Exception as error:
            failure = as_api_error(error)
            if failure.status == HTTPStatus.INSUFFICIENT_STORAGE or not transcriber.is_alive:
                raise  # the line is not at fault, so it waits
            return await self._fail(item.number, line, failure)
        output = lines.answered(line, 200, body, warnings)
        await asyncio.to_thread(self._store.record, self._batch.id, item.number, True, output)

    async def give_up(self, item: WaitingLine, crashes: int) -> None:
        line = await asyncio.to_thread(self._store.start_line, self._batch.id, item.number)
        failure = ApiError(500, f"the server died {crashes} times while this line ran", code="line_crashed")
        await self._fail(item.number, line, failure)

    async def _fail(self, number: int, line: InputLine, failure: ApiError) -> None:
        fields = {"batch": self._batch.id, "line": number, "status": failure.status, "code": failure.logged_code}
        log.warning("Line %(line)d of %(batch)s failed: %(status)d %(code)s", fields, extra={"fields": fields})
        output = lines.answered(line, failure.status, failure.body)
        await asyncio.to_thread(self._store.record, self._batch.id, number, False, output)

    async def _answer(self, body: dict[str, Any], number: int) -> tuple[Any, list[Any]]:
        """Return the body that a live request would get, and the warnings that its header would hold."""
        if self._batch.endpoint == "/v1/embeddings":
            return await self._embed(body), []
        if self._batch.endpoint == LISTEN:
            return await self._listen(body, number), []
        service, translate = self._service, self._batch.endpoint.endswith("/translations")
        fields = {name: value for name, value in body.items() if name not in media.AUDIO_FIELDS}
        asked = await asyncio.to_thread(
            parse_request, fields, service.transcriber.models, service.defaults, translate=translate
        )
        if asked.stream:
            raise ApiError(400, "a batch's line cannot be streamed", param="stream", code="unsupported_value")
        async with media.audio_of(body, self._jobs.files, service.settings) as audio:
            result = await self._transcribe(audio, lambda: asked, number)
        warnings = [replies.warning(notice) for notice in asked.warnings + result.transcript.warnings]
        return await asyncio.to_thread(replies.reply_body, asked, result.transcript), warnings

    async def _listen(self, body: dict[str, Any], number: int) -> Any:
        service, query = self._service, ListenQuery.model_validate(body["query"])
        parse = partial(query.as_request, service.transcriber.models, service.defaults)
        async with media.audio_of(body, self._jobs.files, service.settings, query.raw_audio) as audio:
            result = await self._transcribe(audio, parse, number)
            request_id = deepgram_replies.job_id(self._batch.id)
            return await asyncio.to_thread(deepgram_replies.recording_reply, query, request_id, result)

    async def _transcribe(self, audio: Upload, parse: Callable[[], TranscriptionRequest], number: int) -> Result:
        checkpoint = self._store.checkpoint(self._batch.id, number)
        asked, transcription = await recordings.open_transcription(self._service, audio, parse, checkpoint)
        return await recordings.finish(self._service, audio, asked, transcription)

    async def _embed(self, body: dict[str, Any]) -> Any:
        sent = json.dumps(body).encode()
        prepared = await asyncio.to_thread(prepare, EmbeddingFields, sent, self._service.transcriber)
        prepared.call.is_job = True
        await prepared.run()
        reply = await asyncio.to_thread(text_replies.embeddings, prepared)
        if isinstance(reply, Response):
            raise ApiError(400, "a batch's line cannot hold bytes", param="encoding_format", code="unsupported_value")
        return reply
