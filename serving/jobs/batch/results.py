"""The lines of results.jsonl, and the same as CSV. In this stored format keys may be added, but none changes."""

import csv
import io
import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import asr

_VERSION_1_KEYS = ("audio", "text", "error", "duration", "language", "warnings", "model", "revision", "transcript")
# Every key that this release writes. A manifest's column with one of these names gets a prefix.
OWN_KEYS = (*_VERSION_1_KEYS, "confidence")
_PREFIX = "input_"
_encode = json.JSONEncoder(ensure_ascii=False).encode
_BEGINS_A_FORMULA = ("=", "+", "-", "@")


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
        "confidence": transcript.confidence and round(transcript.confidence, 3),
    }


def columns_in(line: dict[str, Any]) -> dict[str, Any]:
    """Return the manifest's columns in a line of version 1."""
    return {name: value for name, value in line.items() if name not in _VERSION_1_KEYS}


def line(audio: str, result: dict[str, Any], columns: dict[str, Any]) -> bytes:
    document = {"audio": audio, **result}
    for name, value in columns.items():
        key = name
        while key in OWN_KEYS or (key != name and key in columns):
            key = _PREFIX + key
        document[key] = value
    # A file name that is not UTF-8 comes out as the JSON escapes that Python reads back as the same name.
    return f"{_encode(document)}\n".encode(errors="backslashreplace")


def as_csv(read_lines: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    """Yield the CSV of the lines of results.jsonl. They are read twice, since each may bring columns of its own."""
    columns = dict.fromkeys(OWN_KEYS)
    for line in read_lines():
        columns |= dict.fromkeys(json.loads(line))
    yield "\ufeff".encode() + _csv_row(columns)  # without the mark, Excel would not take it for UTF-8
    for result in map(json.loads, read_lines()):
        result["warnings"] = " ".join(dict.fromkeys(warning["code"] for warning in result.get("warnings", ())))
        yield _csv_row(map(result.get, columns))


def _csv_row(values: Iterable[Any]) -> bytes:
    row = io.StringIO()
    # Every text is quoted, for the spreadsheets that would split it at a semicolon.
    csv.writer(row, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, values))
    return row.getvalue().encode(errors="backslashreplace")


def _cell(value: Any) -> str | float:
    """Return a cell that no spreadsheet runs as a formula."""
    if value is None:
        return ""
    if type(value) in (int, float):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    is_formula = unicodedata.normalize("NFKC", text.lstrip()[:1]).startswith(_BEGINS_A_FORMULA)
    return f"'{text}" if is_formula else text
