"""The audio routes: transcribing, translating or aligning an upload, and rendering a saved transcript."""

import asyncio
import datetime
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from itertools import chain
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from starlette.responses import JSONResponse

import asr
from asr import (
    SUBTITLE_FORMATS,
    InputError,
    Options,
    SubtitleStyle,
    Transcript,
    check_subtitles,
    parse_transcript,
    render_bytes,
    retime,
)
from asr.utils import split_at_commas
from serving.http import answers, openapi, replies
from serving.http.batches.schemas import Batch
from serving.http.errors import ApiError
from serving.http.service import Service, TheService
from serving.http.streaming import EventStream, OnSegment
from serving.http.transcription_request import TranscriptionRequest, parse_alignment, parse_request
from serving.http.uploads import MAX_JSON_BYTES, MAX_NAME_CHARACTERS, BodyShape, TheUpload, Upload, read_body, upload_in

Format = Literal["txt", "json", "srt", "vtt", "tsv", "md", "rttm", "ass", "ttml", "html", "docx"]
Name = Annotated[str, Query(max_length=MAX_NAME_CHARACTERS, description="A document's title, and its name in RTTM.")]

_REPLIES = openapi.AUDIO_REPLIES | {202: {"model": Batch, "description": "With a `callback`: the job, as a batch."}}

router = APIRouter(prefix="/v1", tags=["Audio"])


async def _form_or_url() -> BodyShape:
    return BodyShape(url_field="file_url")


TheAudio = Annotated[Upload, upload_in(_form_or_url)]


@router.post("/audio/transcriptions", responses=_REPLIES, openapi_extra=openapi.AUDIO_REQUEST)
async def create_transcription(request: Request, service: TheService, upload: TheAudio) -> Response:
    """Write down what is said in a recording."""
    return await _transcribe(request, service, upload, "/v1/audio/transcriptions")


@router.post("/audio/translations", responses=_REPLIES, openapi_extra=openapi.AUDIO_REQUEST)
async def create_translation(request: Request, service: TheService, upload: TheAudio) -> Response:
    """Write in English what is said in a recording."""
    return await _transcribe(request, service, upload, "/v1/audio/translations")


@router.post("/audio/alignments", responses=openapi.AUDIO_REPLIES, openapi_extra=openapi.ALIGNMENT_REQUEST)
async def create_alignment(request: Request, service: TheService, upload: TheUpload) -> Response:
    """Time a given text in a recording."""
    return await _answer(request, service, upload, parse_alignment)


@router.post("/render", responses=openapi.RENDER_REPLIES, openapi_extra=openapi.RENDER_REQUEST)
async def render_transcript(
    request: Request,
    service: TheService,
    style: Annotated[SubtitleStyle, Depends()],
    format: Format = "json",
    name: Name = "transcript",
    date: Annotated[datetime.date | None, Query(description="A document's date. The default is today.")] = None,
    shift: Annotated[float, Query(description="Seconds by which to move all times.")] = 0.0,
    frame_rate_from: Annotated[float | None, Query(description="Stretch the times from this to frame_rate.")] = None,
    redact: Annotated[tuple[str, ...], Query(description="As for a transcription.")] = (),
    redact_phrases: Annotated[tuple[str, ...], Query(description="Likewise.")] = (),
) -> Response:
    """Write a transcript in another format, with times that fit its corrected text. No speech model runs."""

    def respond(content: bytes) -> Response:
        transcript = retime(parse_transcript(content, name), shift, frame_rate_from, style.frame_rate)
        if any(redact + redact_phrases):
            phrases = tuple(split_at_commas(",".join(redact_phrases)))
            options = Options(redact=redact, redact_phrases=phrases, language=style.subtitle_language)
            transcript = asr.redact(transcript, options, service.transcriber)
        file = render_bytes(transcript, format, style, name=name, date=date)
        broken_rules = check_subtitles(transcript, style) if format in SUBTITLE_FORMATS else {}
        headers = replies.warnings_header(chain.from_iterable(broken_rules.values()))
        return Response(file, headers=headers, media_type=openapi.RENDERED_TYPES.get(format, "text/plain"))

    with service.place():
        content = await read_body(request, MAX_JSON_BYTES, service.settings)
        try:
            return await asyncio.to_thread(respond, content)
        except InputError as error:
            raise ApiError(400, str(error), code="invalid_transcript") from None


async def _transcribe(request: Request, service: Service, upload: Upload, endpoint: str) -> Response:
    parse = partial(parse_request, translate=endpoint.endswith("/translations"))
    callback = upload.fields.pop("callback", None)
    if not callback:
        return await _answer(request, service, upload, parse)

    def parse_job() -> TranscriptionRequest:
        asked = parse(upload.fields, service.transcriber.models, service.defaults)
        if asked.stream:
            raise ApiError(400, "a job with a callback cannot be streamed", param="stream", code="unsupported_value")
        return asked

    body = {name: value for name, value in upload.fields.items() if name != "text"}  # it is read as bytes, to align
    batch = await answers.submit_job(service, upload, parse_job, endpoint, body, callback)
    return JSONResponse(batch.model_dump(), HTTPStatus.ACCEPTED)


async def _answer(
    request: Request, service: Service, upload: Upload, parse: Callable[..., TranscriptionRequest]
) -> Response:
    read_fields = partial(parse, upload.fields, service.transcriber.models, service.defaults)
    work = await answers.begin(request, service, upload, read_fields)
    if not work.asked.stream:
        return work.reply(lambda result: replies.reply_body(result.asked, result.transcript))

    async def transcribe(on_segment: OnSegment) -> Transcript:
        async with work.transcription:
            async for segment in work.transcription:
                await on_segment(segment)
        return (await work.finish()).transcript

    return EventStream(work.asked, work.transcription, transcribe, work.early_headers, service.settings.idle_seconds)
