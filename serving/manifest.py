"""Manifests: lists of recordings as JSON Lines, CSV or TSV, read a row at a time."""

import csv
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO, get_args, get_type_hints

from asr.core.errors import InputError
from asr.core.options import Options

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_MAX_CELL_CHARACTERS = 10_000_000  # the csv module's own limit is less than the text of a three-hour talk
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # "surrogateescape" turns bytes that are not UTF-8 into the latter
_OPTION_TYPES = {name: {hint, *get_args(hint)} for name, hint in get_type_hints(Options).items()}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_JSON = json.JSONDecoder(parse_constant=lambda _: None)  # Python writes NaN for a missing value, which is not JSON

_Lines = Iterator[tuple[int, str]]
_Records = Iterator[tuple[int, dict[str, Any]]]


@dataclass(frozen=True)
class Row:
    """One recording. `fields` has every column under its lower-case name, with `audio` as it was written."""

    line: int
    audio: Path
    fields: dict[str, Any]


class _LineError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def read_manifest(
    path: str | os.PathLike[str], required: Sequence[str] = ("audio",), name: str | None = None
) -> Iterator[Row]:
    """Yield the rows. Each has text in the `required` columns, though only `audio` must not be empty.

    `name` is what messages call the manifest.
    """
    path = Path(path)
    name, folder = name or str(path), path.parent
    required = list(dict.fromkeys(["audio", *required]))
    row = None
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for line, fields in _records(_lines(file), path.suffix.lower(), required):
                _check(line, fields, required)
                row = Row(line, folder / spelled_as_on_disk(fields["audio"].strip(), folder), fields)
                yield row
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from error
    except _LineError as error:
        raise InputError(f"{name}, {error}") from None
    if row is None:
        raise InputError(f"{name}: the manifest lists no recordings")


def spelled_as_on_disk(audio: str, folder: str | Path) -> str:
    """A Mac may write é as two characters where other systems write one, and nobody can see the difference."""
    if audio.isascii():
        return audio
    spellings = audio, unicodedata.normalize("NFC", audio), unicodedata.normalize("NFD", audio)
    return next((name for name in spellings if os.path.exists(os.path.join(folder, name))), audio)


def option_values(row: Row) -> dict[str, Any]:
    """The row's cells that name an option and are not empty. `Options` refuses those that are of the wrong kind."""
    cells = {name.replace(" ", "_").replace("-", "_"): cell for name, cell in row.fields.items()}
    given = [name for name, cell in cells.items() if name in _OPTION_TYPES and cell not in (None, "")]
    return {name: _option_value(name, cells[name]) for name in given}


def _option_value(name: str, cell: Any) -> Any:
    """A table has only text, and a spreadsheet may write 5 as 5.0."""
    types = _OPTION_TYPES[name]
    if bool in types:
        return _TRUTHS.get(str(cell).strip().lower(), cell)
    if types & {int, float} and isinstance(cell, str | float):
        with suppress(ValueError):
            if name == "suppress_tokens":
                return [int(token) for token in str(cell).split(",")]
            return int(Decimal(cell)) if float(cell).is_integer() else float(cell)
    return cell


def _lines(file: TextIO) -> _Lines:
    for line, text in enumerate(file, start=1):
        if stray := _NOT_TEXT.search(text):
            byte = f"byte 0x{ord(stray[0]) % 256:02x} at column {stray.end()}"
            raise _LineError(line, f"not UTF-8 text ({byte}); save the manifest as CSV or JSON Lines in UTF-8")
        yield line, text


def _records(lines: _Lines, suffix: str, required: list[str]) -> _Records:
    first = next(((line, text) for line, text in lines if text.strip()), None)
    if first is None:
        return iter(())
    lines = chain([first], lines)
    if suffix in _JSON_SUFFIXES or first[1].lstrip().startswith("{"):
        return _json_records(lines)
    return _table_records(lines, required)


def _json_records(lines: _Lines) -> _Records:
    for line, text in lines:
        if not text.strip():
            continue
        try:
            record = _JSON.decode(text)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
            raise _LineError(line, f"each line must be one JSON object ({cause})") from None
        if not isinstance(record, dict):
            raise _LineError(line, 'each line must be one JSON object, such as {"audio": "talk.mp3"}')
        yield line, dict(zip(_column_names(line, list(record)), record.values(), strict=True))


def _table_records(lines: _Lines, required: list[str]) -> _Records:
    header_line, delimiter, header = _find_header(lines, required)
    names = _column_names(header_line, header)
    while not names[-1]:  # spreadsheets pad rows with empty cells
        names.pop()
    for line, cells in _table_rows(lines, header_line, delimiter):
        if any(cells[len(names) :]):
            cause = f"more cells than the header on line {header_line} has; put quotes around text with {delimiter!r}"
            raise _LineError(line, cause)
        if any(cells) and [cell.lower() for cell in cells[: len(names)]] != names:  # joined files repeat the header
            yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name}


def _find_header(lines: _Lines, required: list[str]) -> tuple[int, str, list[str]]:
    """The header is the first line with the required columns, and its delimiter is the one that shows them."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    candidates = []
    for line, text in islice(lines, _MAX_TITLE_LINES):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            found = [cell.strip().lower() for cell in cells]
            missing = [name for name in required if name not in found]
            if not missing:
                return line, delimiter, cells
            candidates.append((line, missing, list(filter(None, found))))
    line, missing, found = min(candidates, key=lambda candidate: (len(candidate[1]), -len(candidate[2])))
    raise _LineError(line, f"no header with a column named {missing[0]!r}; this line has {', '.join(found):.200}")


def _table_rows(lines: _Lines, header_line: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on, since a quoted cell can span several."""
    reader = csv.reader((text for _, text in lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = header_line + reader.line_num + 1
    except csv.Error:
        raise _LineError(line, "a cell that starts with a quote must end with one, and double those inside") from None


def _column_names(line: int, spellings: list[str]) -> list[str]:
    names = [spelling.strip().lower() for spelling in spellings]
    for name in names:
        if name and names.count(name) > 1:
            raise _LineError(line, f"two columns are named {name!r}")
    return names


def _check(line: int, fields: dict[str, Any], required: list[str]) -> None:
    for name in required:
        if name not in fields:
            raise _LineError(line, f"{name!r} is missing; the row has {', '.join(fields) or 'nothing'}")
        if not isinstance(fields[name], str):
            raise _LineError(line, f"{name!r} must be text, not {json.dumps(fields[name]):.40}")
    if not fields["audio"].strip():
        raise _LineError(line, "'audio' is empty")
