"""The parts of the OpenAPI document that FastAPI cannot work out, since the audio routes read their own bodies."""

from typing import Any

from serving.http import schemas
from serving.http.errors import ErrorReply
from serving.http.fields import RequestFields
from serving.http.replies import WARNINGS_HEADER

_MEANINGS = {
    400: "A field or the file cannot be used",
    401: "The key is missing or wrong",
    404: "There is no such thing, or the model is not loaded",
    408: "The upload stalled",
    413: "The request is too large, or the recording too long",
    429: "The queue is full. Retry-After says when to come back",
    503: "The models are still loading, or the engine has stopped",
    507: "The server's disk is full",
}
_TEXT = {"schema": {"type": "string"}}


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": ErrorReply, "description": _MEANINGS[status]} for status in statuses}


def _body_with(**required: dict[str, Any]) -> dict[str, Any]:
    properties = required | RequestFields.model_json_schema()["properties"]
    return {"schema": {"type": "object", "required": list(required), "properties": properties}}


def _audio_request(**required: dict[str, Any]) -> dict[str, Any]:
    content = {
        "multipart/form-data": _body_with(file=_FILE, **required),
        "application/json": _body_with(input_audio=_INPUT_AUDIO, **required),
    }
    description = "In a form, a list is one part for each item, named with or without `[]`."
    return {"requestBody": {"required": True, "description": description, "content": content}}


_FILE = {"type": "string", "format": "binary", "description": "Audio or video, in any format that FFmpeg reads."}
_INPUT_AUDIO = {
    "type": "object",
    "required": ["data"],
    "properties": {"data": {"type": "string", "contentEncoding": "base64"}, "format": {"type": "string"}},
}
AUDIO_REQUEST = _audio_request()
ALIGNMENT_REQUEST = _audio_request(
    text={"type": "string", "description": "Plain text, SRT, WebVTT or a JSON transcript, as a field or a file."}
)
AUDIO_REPLIES = {
    200: {
        "model": schemas.TranscriptReply,
        "description": "The transcript, in the `response_format` that was asked for, or as events with `stream`.",
        "content": {"text/plain": _TEXT, "text/vtt": _TEXT, "text/event-stream": {}},
        "headers": {WARNINGS_HEADER: {"description": "Any warnings, as a JSON list", **_TEXT}},
    },
    **errors(400, 404, 408, 413, 429, 503, 507),
}


def complete(document: dict[str, Any], open_paths: set[str]) -> dict[str, Any]:
    """Add the key, which middleware checks, and take out FastAPI's 422, which is never sent."""
    components = document["components"]
    components["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer", "description": "If the server has one"}
    }
    for name in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(name, None)
    envelope = {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorReply"}}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            replies = operation["responses"]
            if replies.pop("422", None):
                replies.setdefault("400", {"description": _MEANINGS[400], "content": envelope})
            if path not in open_paths:
                operation["security"] = [{"key": []}, {}]
                replies["401"] = {"description": _MEANINGS[401], "content": envelope}
    return document
