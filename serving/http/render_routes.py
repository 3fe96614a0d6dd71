"""A saved or corrected transcript in another format, as `transcribe render` writes it."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response

from asr import InputError, SubtitleStyle, parse_transcript, render
from serving.http import openapi
from serving.http.errors import ApiError
from serving.http.service import TheService
from serving.http.uploads import MAX_JSON_BYTES, MAX_NAME_CHARACTERS, read_body

router = APIRouter(tags=["Audio"])

Format = Literal["txt", "json", "srt", "vtt", "tsv", "md", "rttm"]
Name = Annotated[str, Query(max_length=MAX_NAME_CHARACTERS, description="What RTTM and error messages call it.")]

_MEDIA_TYPES = {"json": "application/json", "vtt": "text/vtt"}
_BODY = {
    "required": True,
    "description": "The file itself: a JSON transcript, with any corrections made in it, or SRT or WebVTT subtitles.",
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}
_REPLY = {"description": "The file in `format`.", "content": {"text/plain": {}, "text/vtt": {}}}


@router.post(
    "/v1/render",
    responses={200: _REPLY, **openapi.errors(400, 408, 413, 429, 503)},
    openapi_extra={"requestBody": _BODY},
)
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
