"""What a request to align asks for: a text, beside those fields of a transcription that apply."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from asr import InputError, ModelInfo, Options, parse_script
from serving.http.defaults import for_alignment
from serving.http.errors import ApiError
from serving.http.transcription_request import TranscriptionRequest, parse_request


def parse_alignment(
    sent: Mapping[str, Any], models: Mapping[str, ModelInfo], defaults: Options
) -> TranscriptionRequest:
    """Parse a form's parts or JSON values. The reply is verbose_json by default, and any JSON has the words."""
    fields = dict(sent)
    text = fields.pop("text", None)
    if text is None:
        raise ApiError(400, "the request has no text to align", param="text", code="missing_required_parameter")
    if not isinstance(text, str | bytes | dict):
        raise ApiError(400, "send one text: plain text, SRT, WebVTT or a JSON transcript", param="text")
    if fields.get("response_format") in ("text", "diarized_json"):
        message = "an alignment's response_format is verbose_json, json, srt or vtt"
        raise ApiError(400, message, param="response_format", code="unsupported_value")
    try:
        script = parse_script(json.dumps(text) if isinstance(text, dict) else text)
    except InputError as error:
        raise ApiError(400, str(error), param="text") from None
    fields["response_format"] = fields.get("response_format") or "verbose_json"
    return replace(parse_request(fields, models, for_alignment(defaults)), text=script, words=True)
