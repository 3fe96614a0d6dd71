"""Transcription and translation of an uploaded file."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from asr import Transcript
from serving.http import openapi, recordings, replies
from serving.http.service import Service, TheService
from serving.http.slow_replies import SlowReply
from serving.http.streaming import EventStream, OnSegment
from serving.http.transcription_request import TranscriptionRequest, parse_alignment, parse_request
from serving.http.uploads import spool

router = APIRouter(prefix="/v1/audio", tags=["Audio"])


async def _until_sent() -> AsyncIterator[AsyncExitStack]:
    async with AsyncExitStack() as stack:
        yield stack


# A stream outlives its route's function, and so must its file and its place in the queue.
UntilSent = Annotated[AsyncExitStack, Depends(_until_sent)]


@router.post("/transcriptions", responses=openapi.AUDIO_REPLIES, openapi_extra=openapi.AUDIO_REQUEST)
async def create_transcription(request: Request, service: TheService, until_sent: UntilSent) -> Response:
    """Write down what is said in a recording."""
    return await _answer(request, service, until_sent, parse_request)


@router.post("/translations", responses=openapi.AUDIO_REPLIES, openapi_extra=openapi.AUDIO_REQUEST)
async def create_translation(request: Request, service: TheService, until_sent: UntilSent) -> Response:
    """Write in English what is said in a recording."""
    return await _answer(request, service, until_sent, partial(parse_request, translate=True))


@router.post("/alignments", responses=openapi.AUDIO_REPLIES, openapi_extra=openapi.ALIGNMENT_REQUEST)
async def create_alignment(request: Request, service: TheService, until_sent: UntilSent) -> Response:
    """Time a given text in a recording."""
    return await _answer(request, service, until_sent, parse_alignment)


async def _answer(
    request: Request, service: Service, until_sent: AsyncExitStack, parse: Callable[..., TranscriptionRequest]
) -> Response:
    transcriber, settings = service.transcriber, service.settings
    place = until_sent.enter_context(service.place())
    upload = await until_sent.enter_async_context(spool(request, settings.max_upload_bytes, settings.idle_seconds))
    read_fields = partial(parse, upload.fields, transcriber.models, service.defaults)
    asked, transcription = await recordings.open_transcription(service, upload, read_fields)
    place.is_active = lambda: transcription.queued_seconds is not None

    async def transcribe(on_segment: OnSegment | None = None) -> Transcript:
        if on_segment:
            async with transcription:
                async for segment in transcription:
                    await on_segment(segment)
        transcript = await recordings.finish(service, upload, asked, transcription)
        place.is_active = lambda: False
        service.metrics.queue_seconds.observe(transcription.queued_seconds or 0)
        return transcript

    async def respond() -> Response:
        return await asyncio.to_thread(replies.respond, asked, await transcribe())

    headers = replies.warnings_header(asked.warnings + transcription.warnings)
    if asked.stream:
        return EventStream(asked, transcription, transcribe, headers, settings.idle_seconds)
    return SlowReply(respond, replies.media_type(asked), headers)
