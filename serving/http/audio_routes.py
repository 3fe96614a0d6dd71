"""Transcription and translation of an uploaded file."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from asr import Transcript
from serving.http import openapi, recordings, replies
from serving.http.hangups import first_to_end, hang_up
from serving.http.orders import parse_order
from serving.http.service import Service, TheService
from serving.http.streaming import EventStream, OnSegment
from serving.http.uploads import spool

LONG_SECONDS = 60
LONG_BYTES = 10**6  # for a file that does not state its length: about a minute from a browser

router = APIRouter(prefix="/v1/audio", tags=["Audio"])


async def _until_sent() -> AsyncIterator[AsyncExitStack]:
    async with AsyncExitStack() as stack:
        yield stack


# A stream outlives its route's function, and so must its file and its place in the queue.
UntilSent = Annotated[AsyncExitStack, Depends(_until_sent)]


@router.post("/transcriptions", responses=openapi.AUDIO_REPLIES, openapi_extra=openapi.AUDIO_REQUEST)
async def create_transcription(request: Request, service: TheService, until_sent: UntilSent) -> Response:
    """Write down what is said in a recording."""
    return await _answer(request, service, until_sent, translate=False)


@router.post("/translations", responses=openapi.AUDIO_REPLIES, openapi_extra=openapi.AUDIO_REQUEST)
async def create_translation(request: Request, service: TheService, until_sent: UntilSent) -> Response:
    """Write in English what is said in a recording."""
    return await _answer(request, service, until_sent, translate=True)


async def _answer(request: Request, service: Service, until_sent: AsyncExitStack, translate: bool) -> Response:
    transcriber, settings, max_seconds = service.transcriber, service.settings, service.settings.max_audio_seconds
    until_sent.enter_context(service.admission.place())
    upload = await until_sent.enter_async_context(spool(request, settings.max_upload_bytes, settings.idle_seconds))
    order = await asyncio.to_thread(parse_order, upload.fields, transcriber.models, translate=translate)
    seconds = await asyncio.to_thread(recordings.inspect, upload.path, upload.name, order, max_seconds)
    is_long = seconds > LONG_SECONDS if seconds else upload.path.stat().st_size > LONG_BYTES
    options = recordings.stopping_past(order.options, max_seconds)
    transcription = await asyncio.to_thread(
        transcriber.stream, upload.path, options, model=order.model, name=upload.name
    )

    async def transcribe(on_segment: OnSegment | None = None) -> Transcript:
        queued_at = time.monotonic()
        async with service.admission.turn(is_long), transcription:
            service.metrics.queue_seconds.observe(time.monotonic() - queued_at)
            if on_segment:
                async for segment in transcription:
                    await on_segment(segment)
            transcript = await transcription
        service.metrics.count(transcript, options.start)
        if transcript.duration > max_seconds:
            raise recordings.too_long(upload.name, max_seconds)
        return transcript

    if order.stream:
        headers = replies.warnings_header(order.warnings + transcription.warnings)
        return EventStream(order, transcribe, headers, settings.idle_seconds)
    transcript = await first_to_end(transcribe(), hang_up(request.receive))
    return await asyncio.to_thread(replies.respond, order, transcript)
