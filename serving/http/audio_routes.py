"""The audio routes: transcribing, translating or aligning an upload, and rendering a saved transcript."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response

from asr import InputError, SubtitleStyle, Transcript, parse_transcript, render
from serving.http import openapi, recordings, replies
from serving.http.errors import ApiError
from serving.http.service import Service, TheService
from serving.http.slow_replies import SlowReply
from serving.http.streaming import EventStream, OnSegment
from serving.http.transcription_request import TranscriptionRequest, parse_alignment, parse_request
from serving.http.uploads import MAX_JSON_BYTES, MAX_NAME_CHARACTERS, TheUpload, Upload, read_body

Format = Literal["txt", "json", "srt", "vtt", "tsv", "md", "rttm"]
Name = Annotated[str, Query(max_length=MAX_NAME_CHARACTERS, description="What RTTM and error messages call it.")]

_MEDIA_TYPES = {"json": "application/json", "vtt": "text/vtt"}

router = APIRouter(prefix="/v1", tags=["Audio"])


@router.post("/audio/transcriptions", responses=openapi.AUDIO_REPLIES, openapi_extra=openapi.AUDIO_REQUEST)
async def create_transcription(service: TheService, upload: TheUpload) -> Response:
    """Write down what is said in a recording."""
    return await _answer(service, upload, parse_request)


@router.post("/audio/translations", responses=openapi.AUDIO_REPLIES, openapi_extra=openapi.AUDIO_REQUEST)
async def create_translation(service: TheService, upload: TheUpload) -> Response:
    """Write in English what is said in a recording."""
    return await _answer(service, upload, partial(parse_request, translate=True))


@router.post("/audio/alignments", responses=openapi.AUDIO_REPLIES, openapi_extra=openapi.ALIGNMENT_REQUEST)
async def create_alignment(service: TheService, upload: TheUpload) -> Response:
    """Time a given text in a recording."""
    return await _answer(service, upload, parse_alignment)


@router.post("/render", responses=openapi.RENDER_REPLIES, openapi_extra=openapi.RENDER_REQUEST)
async def render_transcript(
    request: Request,
    service: TheService,
    style: Annotated[SubtitleStyle, Depends()],
    format: Format = "json",
    name: Name = "transcript",
) -> Response:
    """Write a transcript in another format, with times that fit its corrected text. No model runs."""
    with service.place():
        content = await read_body(request, MAX_JSON_BYTES, service.settings)
        try:
            text = await asyncio.to_thread(lambda: render(parse_transcript(content, name), format, style, name=name))
        except InputError as error:
            raise ApiError(400, str(error), code="invalid_transcript") from None
    return Response(text.encode(errors="replace"), media_type=_MEDIA_TYPES.get(format, "text/plain"))


async def _answer(service: Service, upload: Upload, parse: Callable[..., TranscriptionRequest]) -> Response:
    read_fields = partial(parse, upload.fields, service.transcriber.models, service.defaults)
    asked, transcription = await recordings.open_transcription(service, upload, read_fields)
    upload.place.is_active = lambda: transcription.queued_seconds is not None

    async def transcribe(on_segment: OnSegment | None = None) -> Transcript:
        if on_segment:
            async with transcription:
                async for segment in transcription:
                    await on_segment(segment)
        transcript = await recordings.finish(service, upload, asked, transcription)
        upload.place.is_active = lambda: False
        service.metrics.queue_seconds.observe(transcription.queued_seconds or 0)
        return transcript

    async def respond() -> Response:
        return await asyncio.to_thread(replies.respond, asked, await transcribe())

    headers = replies.warnings_header(asked.warnings + transcription.warnings)
    if asked.stream:
        return EventStream(asked, transcription, transcribe, headers, service.settings.idle_seconds)
    return SlowReply(respond, replies.media_type(asked), headers)
