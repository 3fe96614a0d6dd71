"""The one way from an upload to its reply or its stored job. A protocol brings only its fields and its reply's body."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from asr import Transcription
from serving.http import recordings, replies
from serving.http.batches import media
from serving.http.batches.deliveries import allowed_callback
from serving.http.batches.routes import jobs_of
from serving.http.batches.schemas import Batch
from serving.http.hangups import first_to_end, hang_up
from serving.http.recordings import Result
from serving.http.service import Service
from serving.http.slow_replies import SlowReply
from serving.http.transcription_request import TranscriptionRequest
from serving.http.uploads import Upload

Parse = Callable[[], TranscriptionRequest]


@dataclass(frozen=True)
class Work:
    """A request that has passed every check."""

    service: Service
    upload: Upload
    asked: TranscriptionRequest
    transcription: Transcription

    @property
    def early_headers(self) -> dict[str, str]:
        """For a reply that begins before the transcript is whole."""
        return replies.warnings_header(self.asked.warnings + self.transcription.warnings)

    async def finish(self) -> Result:
        result = await recordings.finish(self.service, self.upload, self.asked, self.transcription)
        self.upload.place.is_active = lambda: False
        self.service.metrics.queue_seconds.observe(self.transcription.queued_seconds or 0)
        return result

    def reply(
        self, body_of: Callable[[Result], Any], media_type: str | None = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        """Return the response, which transcribes as it is sent. A body is text, or else is written as JSON."""
        media_type, own_headers = media_type or replies.media_type(self.asked), dict(headers or {})

        def respond(result: Result) -> Response:
            body, warnings = body_of(result), replies.warnings_header(self.asked.warnings + result.transcript.warnings)
            kind = Response if isinstance(body, str) else JSONResponse
            return kind(body, headers=own_headers | warnings, media_type=media_type)

        async def transcribe() -> Response:
            return await asyncio.to_thread(respond, await self.finish())

        return SlowReply(transcribe, media_type, own_headers | self.early_headers)


async def begin(request: Request, service: Service, upload: Upload, parse: Parse) -> Work:
    """Fetch the audio if a URL names it, and check the request against its file and its model."""
    if upload.url:
        await asyncio.to_thread(parse)  # a wrong field need not wait for the download
        await first_to_end(media.fetch(upload.url, upload, service.settings), hang_up(request.receive))
    asked, transcription = await recordings.open_transcription(service, upload, parse)
    upload.place.is_active = lambda: transcription.queued_seconds is not None
    return Work(service, upload, asked, transcription)


async def submit_job(
    service: Service, upload: Upload, parse: Parse, endpoint: str, body: dict[str, Any], url: Any, method: str = "POST"
) -> Batch:
    """Store a request whose result is to be sent to `url`. What can be refused now is not left for the callback."""
    callback = allowed_callback(url, method, service.settings)
    jobs = await jobs_of(service)
    if upload.url:
        media.check_url(upload.url, service.settings)
        await asyncio.to_thread(parse)
    else:
        _, transcription = await recordings.open_transcription(service, upload, parse)
        async with transcription:
            pass
    batch = await asyncio.to_thread(jobs.batches.create_job, endpoint, body, upload, callback)
    jobs.wake()
    return batch
