"""The lines of results.jsonl. It is a stored format: keys may be added, but none changes its meaning."""

import json
from typing import Any

import asr

# Every key that this release writes. A manifest's column with one of these names gets a prefix.
OWN_KEYS = ("audio", "text", "error", "duration", "language", "warnings", "model", "revision", "transcript")
_PREFIX = "input_"
_encode = json.JSONEncoder(ensure_ascii=False).encode


def success(transcript: asr.Transcript, model: asr.ModelInfo, transcript_path: str) -> dict[str, Any]:
    return {
        "text": transcript.text,
        "duration": transcript.duration,
        "language": transcript.language,
        "warnings": [
            {key: getattr(notice, key) for key in ("code", "message", "start", "end")} for notice in transcript.warnings
        ],
        "model": model.name,
        "revision": model.revision,
        "transcript": transcript_path,
    }


def failure(message: str) -> dict[str, Any]:
    return {"error": message}


def columns_in(line: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in line.items() if name not in OWN_KEYS}


def line(audio: str, result: dict[str, Any], columns: dict[str, Any]) -> bytes:
    document = {"audio": audio, **result}
    for name, value in columns.items():
        key = name
        while key in OWN_KEYS or (key != name and key in columns):
            key = _PREFIX + key
        document[key] = value
    # A file name that is not UTF-8 comes out as the JSON escapes that Python reads back as the same name.
    return f"{_encode(document)}\n".encode(errors="backslashreplace")
