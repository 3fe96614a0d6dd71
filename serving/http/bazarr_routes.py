"""whisper-asr-webservice's protocol, which Bazarr speaks: the audio in a form, and the options in the query."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from starlette.responses import JSONResponse
from typing_extensions import TypedDict

from asr import SAMPLE_RATE, Transcription, render
from asr.utils import LANGUAGE_NAMES
from serving.http import answers, openapi
from serving.http.errors import ApiError
from serving.http.recordings import main_language
from serving.http.request_log import Dialect
from serving.http.service import Service, TheService
from serving.http.slow_replies import SlowReply
from serving.http.transcription_request import parse_request
from serving.http.uploads import BodyShape, RawAudio, Upload, query_fields, upload_in

Output = Literal["txt", "vtt", "srt", "tsv", "json"]

PATHS = ("/asr", "/detect-language")
TELLING_SECONDS = 30  # of speech, however late it begins: a film may open with music, or with a foreign line
_NOT_OPTIONS = ("encode", "output", "video_file")  # the last is Bazarr's, for a server's log


class DetailError(TypedDict):
    detail: str | list[dict[str, Any]]


def _envelope(error: ApiError, request_id: str) -> JSONResponse:
    """FastAPI's own: a list for a field's fault, and otherwise a text."""
    faults = [{"type": error.logged_code, "loc": [error.param], "msg": str(error)}]
    return JSONResponse(DetailError(detail=faults if error.param else str(error)), error.status, error.headers)


async def _shape(encode: Annotated[bool, Query(description="false: 16-bit mono PCM at 16 kHz.")] = True) -> BodyShape:
    return BodyShape("audio_file", raw=None if encode else RawAudio("linear16", SAMPLE_RATE))


DIALECT = Dialect(_envelope)
TheAudio = Annotated[Upload, upload_in(_shape)]
_FORM = openapi.request_body({"multipart/form-data": {"type": "object", "properties": {"audio_file": openapi.FILE}}})

router = APIRouter(tags=["Other protocols"], responses=openapi.other_protocol(DetailError, "text/plain"))


@router.post("/asr", openapi_extra=_FORM)
async def asr(request: Request, service: TheService, upload: TheAudio, output: Output = "txt") -> Response:
    """Transcribe or translate, as whisper-asr-webservice does for Bazarr."""
    work = await _begin(request, service, upload, wants_words=output in ("srt", "vtt"))
    headers = {"Content-Disposition": f'attachment; filename="{quote(upload.filename)}.{output}"'}
    return work.reply(lambda result: render(result.transcript, output, result.asked.style), "text/plain", headers)


@router.post("/detect-language", openapi_extra=_FORM)
async def detect_language(request: Request, service: TheService, upload: TheAudio) -> Response:
    """Tell the language of a recording's first half minute of speech, as whisper-asr-webservice does for Bazarr."""
    work = await _begin(request, service, upload, {"language": "auto", "task": "transcribe", "diarize": False})

    async def respond() -> Response:
        return JSONResponse(await _opening_language(work.transcription), headers=work.early_headers)

    return SlowReply(respond, "application/json", work.early_headers)


async def _begin(
    request: Request,
    service: Service,
    upload: Upload,
    forced: Mapping[str, Any] | None = None,
    wants_words: bool = False,
) -> answers.Work:
    fields = {
        name: value for name, value in (upload.fields | query_fields(request)).items() if name not in _NOT_OPTIONS
    }
    if "initial_prompt" in fields:
        fields["prompt"] = fields.pop("initial_prompt")
    fields |= forced or {}
    parse = partial(parse_request, fields, service.transcriber.models, service.defaults, wants_words=wants_words)
    return await answers.begin(request, service, upload, parse)


async def _opening_language(transcription: Transcription) -> dict[str, Any]:
    """Return the reply. It is empty if nobody speaks, which Bazarr takes for a track that cannot be transcribed."""
    segments = []
    async with transcription:
        async for segment in transcription:
            segments.append(segment)
            if sum(each.end - each.start for each in segments) >= TELLING_SECONDS:
                break
    if not (found := main_language(segments, transcription.language_probabilities)):
        return {}
    code, confidence = found
    return {"detected_language": LANGUAGE_NAMES.get(code, code), "language_code": code, "confidence": confidence}
