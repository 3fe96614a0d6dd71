"""The parts of the OpenAPI document that FastAPI cannot work out, since the audio routes read their own bodies."""

from typing import Any

from pydantic import BaseModel

from serving.http.errors import ErrorReply
from serving.http.fields import RequestFields
from serving.http.replies import WARNINGS_HEADER
from serving.http.schemas import TranscriptReply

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


def errors(*statuses: int, model: type = ErrorReply) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": model, "description": _MEANINGS[status]} for status in statuses}


def other_protocol(error: type, *media_types: str) -> dict[int | str, dict[str, Any]]:
    """Describe the replies of a route whose shapes are another server's."""
    reply = {"description": "In that protocol's shape.", "content": {each: {} for each in media_types}}
    return {200: reply, **errors(400, 401, 404, 408, 413, 429, 503, 507, model=error)}


def request_body(schemas: dict[str, Any], **notes: str) -> dict[str, Any]:
    """Describe a body that its route reads by itself, with a schema for each media type."""
    content = {media_type: {"schema": schema} for media_type, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content, **notes}}


def form(fields: type[BaseModel], **required: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of these fields, with further parts that must be there."""
    schema = fields.model_json_schema()
    names = [*required, *schema.get("required", ())]
    return {"type": "object", "required": names, "properties": required | schema["properties"]}


def _audio_request(optional: dict[str, Any], **required: dict[str, Any]) -> dict[str, Any]:
    schemas = {
        "multipart/form-data": form(RequestFields, file=_AUDIO_FILE, **required),
        "application/json": form(RequestFields, input_audio=_INPUT_AUDIO, **required),
    }
    for schema in schemas.values():
        schema["properties"] |= optional
        if "file_url" in optional:
            del schema["required"]
    return request_body(schemas, description="In a form, a list is one part for each item, named with or without `[]`.")


FILE = {"type": "string", "format": "binary"}
_AUDIO_FILE = FILE | {"description": "Audio or video, in any format that FFmpeg reads."}
_INPUT_AUDIO = {
    "type": "object",
    "required": ["data"],
    "properties": {"data": {"type": "string", "contentEncoding": "base64"}, "format": {"type": "string"}},
}
AUDIO_REQUEST = _audio_request(
    {
        "file_url": {"type": "string", "description": "In place of the file: a data URL, or one on an allowed host."},
        "callback": {"type": "string", "description": "Answer at once, and send the result to this URL."},
    }
)
ALIGNMENT_REQUEST = _audio_request(
    {}, text={"type": "string", "description": "Plain text, subtitles or a JSON transcript, as a field or a file."}
)
AUDIO_REPLIES = {
    200: {
        "model": TranscriptReply,
        "description": "The transcript, in the `response_format` that was asked for, or as events with `stream`.",
        "content": {"text/plain": _TEXT, "text/vtt": _TEXT, "text/event-stream": {}},
        "headers": {WARNINGS_HEADER: {"description": "Any warnings, as a JSON list", **_TEXT}},
    },
    **errors(400, 404, 408, 413, 429, 503, 507),
}
RENDER_REQUEST = request_body(
    {"application/octet-stream": FILE},
    description="The file itself: a JSON transcript, with any corrections made in it, or SRT, WebVTT, ASS or TTML.",
)
RENDERED_TYPES = {
    "txt": "text/plain",  # as is every format that is not listed
    "json": "application/json",
    "vtt": "text/vtt",
    "html": "text/html",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
}
RENDER_REPLIES = {
    200: {"description": "The file in `format`.", "content": {each: {} for each in RENDERED_TYPES.values()}},
    **errors(400, 408, 413, 429, 503),
}


def complete(document: dict[str, Any], open_paths: set[str]) -> None:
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
                replies.setdefault("401", {"description": _MEANINGS[401], "content": envelope})
