"""The protocol of whisper.cpp's example server."""

from collections.abc import Mapping, Sequence
from functools import partial
from string import ascii_uppercase
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.responses import JSONResponse
from typing_extensions import TypedDict

from asr import ModelInfo, Options, Segment, render
from asr.utils import LANGUAGE_NAMES
from serving.http import answers, openapi
from serving.http.errors import ApiError
from serving.http.fields import SentFields
from serving.http.recordings import Result
from serving.http.request_log import Dialect
from serving.http.service import TheService
from serving.http.transcription_request import TranscriptionRequest, loaded_model, parse_request
from serving.http.uploads import TheUpload

PATHS = ("/inference",)
LEAST_PROBABILITY = 0.001  # of a language that is listed
_SYNONYMS = {"logprob_thold": "logprob_threshold", "no_speech_thold": "no_speech_threshold"}
_ALWAYS_SO = ("carry_initial_prompt", "split_on_word", "suppress_nst", "suppress_non_speech")
# Its text is text/html, which a browser would run.
_MEDIA_TYPES = {"text": "text/plain", "srt": "application/x-subrip", "vtt": "text/vtt"}


class InferenceFields(SentFields):
    """Those that differ from OpenAI's. The others, such as language and prompt, are passed on."""

    response_format: Literal["json", "verbose_json", "text", "srt", "vtt"] = "json"
    model: str = Field("", description="A loaded model. Any other name means the default one.")
    translate: bool = False
    detect_language: bool = False
    diarize: bool = Field(False, description="By channel for a call, and otherwise by voice.")
    offset_t: int = Field(0, ge=0, description="Where to begin, in milliseconds.")
    duration: int = Field(0, ge=0, description="How much to transcribe, in milliseconds. 0 is all.")
    temperature: float | None = None
    temperature_inc: float | None = None
    beam_size: int = Field(-1, description="Used at temperature 0.")
    max_len: int = Field(0, ge=0, description="The most characters in a subtitle.")
    no_timestamps: bool = False
    token_timestamps: bool = True
    no_language_probabilities: bool = False

    def as_request(self, models: Mapping[str, ModelInfo], defaults: Options) -> TranscriptionRequest:
        fields = {
            _SYNONYMS.get(name, name): value
            for name, value in (self.model_extra or {}).items()
            if not (name in _ALWAYS_SO and value in ("true", "1"))
        }
        fields |= {
            "model": self.model if loaded_model(self.model, models) else None,
            "response_format": "diarized_json" if self.diarize else "json",
            "start": self.offset_t / 1000 or None,
            "temperature": self.temperature,
            "beam_size": self.beam_size if self.beam_size > 0 and not self.temperature else None,
        }
        if self.duration:
            fields["end"] = (self.offset_t + self.duration) / 1000
        if self.detect_language:
            fields["language"] = "auto"
        if self.temperature_inc is not None:
            fields["fallback_step"] = self.temperature_inc or None
        if self.max_len:
            fields |= {"max_line_width": self.max_len, "max_line_count": 1}
        wants_words = self.response_format in ("srt", "vtt") or self.has_words
        return parse_request(fields, models, defaults, translate=self.translate, wants_words=wants_words)

    @property
    def has_words(self) -> bool:
        return self.response_format == "verbose_json" and self.token_timestamps and not self.no_timestamps


class PlainError(TypedDict):
    error: str


def _envelope(error: ApiError, request_id: str) -> JSONResponse:
    return JSONResponse(PlainError(error=str(error)), error.status, error.headers)


DIALECT = Dialect(_envelope)
_FORM = openapi.request_body({"multipart/form-data": openapi.form(InferenceFields, file=openapi.FILE)})

router = APIRouter(tags=["Other protocols"], responses=openapi.other_protocol(PlainError, *_MEDIA_TYPES.values()))


@router.post("/inference", openapi_extra=_FORM)
async def inference(request: Request, service: TheService, upload: TheUpload) -> Response:
    """Transcribe or translate, as whisper.cpp's server does."""
    fields = InferenceFields.model_validate(upload.fields)
    parse = partial(fields.as_request, service.transcriber.models, service.defaults)
    work = await answers.begin(request, service, upload, parse)
    return work.reply(partial(_reply, fields), _MEDIA_TYPES.get(fields.response_format, "application/json"))


def _reply(fields: InferenceFields, result: Result) -> str | dict[str, Any]:
    transcript = result.transcript
    if fields.response_format in ("srt", "vtt"):
        return render(transcript, fields.response_format, result.asked.style)
    numbers: dict[str | None, str] = {speaker: str(number) for number, speaker in enumerate(_speakers(result))}
    text = "".join(
        f"(speaker {numbers[segment.speaker]}){segment.text}\n" if segment.speaker else f"{segment.text}\n"
        for segment in transcript.segments
    )
    if fields.response_format != "verbose_json":
        return text if fields.response_format == "text" else {"text": text}
    language = LANGUAGE_NAMES.get(transcript.language or "", "")
    reply: dict[str, Any] = {
        "task": "translate" if result.asked.options.target_language else "transcribe",
        "language": language,
        "duration": transcript.duration,
        "text": text,
        "segments": [
            {"id": index} | _segment(segment, numbers.get(segment.speaker), fields)
            for index, segment in enumerate(transcript.segments)
        ],
    }
    if result.language_probabilities and not fields.no_language_probabilities:
        likely = {code: each for code, each in result.language_probabilities.items() if each > LEAST_PROBABILITY}
        reply["detected_language"], reply["language_probabilities"] = language, likely
        reply["detected_language_probability"] = likely.get(transcript.language or "", 0.0)
    return reply


def _speakers(result: Result) -> Sequence[str]:
    """Return the names in the order of their numbers. A channel keeps its number when an earlier one is silent."""
    options = result.asked.options
    heard = sorted({segment.speaker for segment in result.transcript.segments if segment.speaker})
    channels = list(options.channel_names or ascii_uppercase)
    return channels if options.split_channels and {*heard} <= {*channels} else heard


def _segment(segment: Segment, speaker: str | None, fields: InferenceFields) -> dict[str, Any]:
    names = ["text", "tokens", "temperature", "avg_logprob", "no_speech_prob"]
    entry = {name: getattr(segment, name) for name in names + ["start", "end"] * (not fields.no_timestamps)}
    entry["words"] = [
        {"word": word.word, "start": word.start, "end": word.end, "t_dtw": -1, "probability": word.probability}
        for word in segment.words
    ]
    return entry | ({"speaker": speaker} if speaker else {})
