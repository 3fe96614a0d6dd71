"""Deepgram's reply to a recording, its metadata, and its errors."""

import hashlib
import json
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from starlette.responses import JSONResponse
from typing_extensions import TypedDict

from asr import ModelInfo, Notice, Segment, cut_paragraphs
from asr.utils import ends_sentence
from serving.http.deepgram import words
from serving.http.deepgram.query import ListenQuery
from serving.http.deepgram.words import Piece
from serving.http.errors import ApiError
from serving.http.recordings import Result, main_language
from serving.http.uploads import Upload

ID_HEADER = "dg-request-id"
_ERROR_CODES = {
    "invalid_api_key": "INVALID_AUTH",
    "invalid_value": "INVALID_QUERY_PARAMETER",
    "unsupported_parameter": "INVALID_QUERY_PARAMETER",
    "server_busy": "TOO_MANY_REQUESTS",
    "file_too_large": "PAYLOAD_TOO_LARGE",
    "audio_too_long": "PAYLOAD_TOO_LARGE",
    "download_failed": "REMOTE_CONTENT_ERROR",
}


class DeepgramError(TypedDict):
    err_code: str
    err_msg: str
    request_id: str


def error_response(error: ApiError, request_id: str) -> JSONResponse:
    # A refused socket's client may see nothing but the headers.
    headers = {**(error.headers or {}), ID_HEADER: request_id, "dg-error": json.dumps(str(error)[:200])[1:-1].strip()}
    return JSONResponse(_error(error.status, error.code, str(error), request_id), error.status, headers)


def job_id(batch_id: str) -> str:
    """Return a batch's id as a UUID, which Deepgram's clients expect. It has the same digits."""
    return str(uuid.UUID(batch_id.removeprefix("batch_")))


def callback_body(line: dict[str, Any]) -> Any:
    """Return the reply or the error that a job's line of output stands for."""
    response = line["response"] or {"status_code": HTTPStatus.CONFLICT, "body": line}  # it was cancelled
    if response["status_code"] == HTTPStatus.OK:
        return response["body"]
    error = response["body"]["error"]
    return _error(response["status_code"], error["code"], error["message"], job_id(line["custom_id"]))


def recording_reply(query: ListenQuery, request_id: str, result: Result) -> dict[str, Any]:
    channels = [_Channel(segments, query, result) for segments in _by_channel(result)]
    results: dict[str, Any] = {"channels": [channel.entry() for channel in channels]}
    if query.utterances:
        found = [each | {"channel": index} for index, channel in enumerate(channels) for each in channel.utterances()]
        results["utterances"] = sorted(found, key=lambda utterance: utterance["start"])
    summary = metadata(query, request_id, result.model, result.asked.warnings + result.transcript.warnings)
    summary |= {"sha256": _digest(result.audio), "duration": result.transcript.duration, "channels": len(channels)}
    return {"metadata": summary, "results": results}


def metadata(query: ListenQuery, request_id: str, model: ModelInfo, notices: Iterable[Notice]) -> dict[str, Any]:
    """Return what describes a request, but for its audio."""
    described = model_metadata(model)
    entry = {
        "transaction_key": "deprecated",
        "request_id": request_id,
        "created": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "models": [described["model_uuid"]],
        "model_info": {described["model_uuid"]: described["model_info"]},
    }
    return entry | ({"tags": query.tag} if query.tag else {}) | remarks(query, notices)


def model_metadata(model: ModelInfo) -> dict[str, Any]:
    model_uuid = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{model.name} {model.revision}"))
    return {"model_uuid": model_uuid, "model_info": {"name": model.name, "version": model.revision, "arch": "sayso"}}


def remarks(query: ListenQuery, notices: Iterable[Notice]) -> dict[str, Any]:
    """Return the client's own `extra` and the `warnings`, each if there are any."""
    extra = {name: value for name, _, value in (each.partition(":") for each in query.extra)}
    both = {"extra": extra, "warnings": [_warning(notice) for notice in notices]}
    return {name: value for name, value in both.items() if value}


def _warning(notice: Notice) -> dict[str, str]:
    named = re.match(r"(\w+): ", notice.message) if notice.code == "hint_unused" else None
    return {"parameter": named[1] if named else "", "type": notice.code, "message": str(notice)}


def _error(status: int, code: str | None, message: str, request_id: str) -> DeepgramError:
    known = _ERROR_CODES.get(code or "") or next((each.phrase for each in HTTPStatus if each == status), "Error")
    return {"err_code": known, "err_msg": message, "request_id": request_id}


def _digest(audio: Upload) -> str:
    """Return the SHA-256 of the audio as it was sent."""
    added = audio.raw.wav_header if audio.raw else b""
    with audio.path.open("rb") as file:
        if file.read(len(added)) != added:
            file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _by_channel(result: Result) -> list[Sequence[Segment]]:
    if not result.asked.numbers_channels:
        return [result.transcript.segments]
    segments = defaultdict(list)
    for segment in result.transcript.segments:
        segments[(segment.speaker or "").partition(" ")[0]].append(segment)
    return [segments[name] for name in result.asked.options.channel_names]


class _Channel:
    def __init__(self, segments: Sequence[Segment], query: ListenQuery, result: Result) -> None:
        self._segments, self._query, self._result = segments, query, result
        speakers = dict.fromkeys(segment.speaker for segment in segments) if result.asked.options.diarize else ()
        self._speaker_numbers = {speaker: number for number, speaker in enumerate(speakers)}
        self._pieces = self._pieces_of(segments)

    def entry(self) -> dict[str, Any]:
        alternative = words.alternative(self._pieces, self._query)
        if self._query.paragraphs or self._query.smart_format:
            alternative["paragraphs"] = self._paragraphs()
        entry: dict[str, Any] = {"alternatives": [alternative]}
        found = main_language(self._segments, self._result.language_probabilities)
        if found and self._result.asked.options.language is None:
            entry["detected_language"], entry["language_confidence"] = found
        return entry

    def utterances(self) -> list[dict[str, Any]]:
        def must_part(before: Piece, after: Piece) -> bool:
            return before.speaker != after.speaker or after.start - before.end > self._query.utt_split

        return [
            {"id": str(uuid.uuid4())} | _span(run) | _speaker(run) | words.alternative(run, self._query)
            for run in _runs(self._pieces, must_part)
        ]

    def _paragraphs(self) -> dict[str, Any]:
        entries, texts = [], []
        for pieces in map(self._pieces_of, cut_paragraphs(self._segments)):
            runs = _runs(pieces, lambda before, after: ends_sentence(before.text, after.text))
            sentences = [{"text": words.text_of(run, self._query)} | _span(run) for run in runs]
            count = sum(len(piece.text.split()) for piece in pieces)
            entries.append({"sentences": sentences, "num_words": count} | _span(pieces) | _speaker(pieces))
            label = "" if pieces[0].speaker is None else f"Speaker {pieces[0].speaker}: "
            texts.append(f"\n{label}{words.text_of(pieces, self._query)}")
        return {"transcript": "\n".join(texts), "paragraphs": entries}

    def _pieces_of(self, segments: Iterable[Segment]) -> list[Piece]:
        return [piece for each in segments for piece in words.pieces_of(each, self._speaker_numbers.get(each.speaker))]


def _runs(pieces: Iterable[Piece], must_part: Callable[[Piece, Piece], bool]) -> list[list[Piece]]:
    runs: list[list[Piece]] = []
    for piece in pieces:
        if not runs or must_part(runs[-1][-1], piece):
            runs.append([])
        runs[-1].append(piece)
    return runs


def _span(pieces: Sequence[Piece]) -> dict[str, float]:
    return {"start": pieces[0].start, "end": pieces[-1].end}


def _speaker(pieces: Sequence[Piece]) -> dict[str, int]:
    return {} if pieces[0].speaker is None else {"speaker": pieces[0].speaker}
