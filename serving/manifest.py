"""Manifests: lists of recordings as JSON, JSON Lines, CSV, TSV or plain paths, read a row at a time."""

import ast
import csv
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice, tee
from pathlib import Path
from typing import Any, TextIO, get_args, get_type_hints

from asr import InputError, Options
from asr.utils import SPEAKER_COUNTS

_AUDIO = "aac ac3 aif aifc aiff al alaw amr ape au awb bwf caf dts eac3 flac gsm m4a m4b m4r mka mp2 mp3 mpga mulaw oga"
_MORE_AUDIO = "3ga dss mpc ogg opus ra rf64 snd sph spx tta ul ulaw voc w64 wav wave weba wma wv"
_VIDEO = "3g2 3gp asf avi dv f4v flv m2t m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv qt rm rmvb ts vob webm wmv wtv"
MEDIA_SUFFIXES = frozenset(f".{name}" for name in f"{_AUDIO} {_MORE_AUDIO} {_VIDEO}".split())

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
# What other tools and people call the column of recordings.
_AUDIO_NAMES = re.compile(r"(audio)?[ _-]?(file)?[ _-]?(name|path|url)?|wav|recording")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d+)")
# Only where the mark cannot be a decimal one: it is a space, or the other mark follows.
_THOUSANDS_MARK = re.compile(r"(?<=\d)(?:[ '](?=\d{3}\b)|,(?=(\d{3},)*\d{3}\.\d)|\.(?=(\d{3}\.)*\d{3},\d))")
_NO_VALUE = (None, "", "NA", "N/A", "n/a", "NaN", "nan")  # as R, people and Python write it
_OPENS_A_JSON_LIST = re.compile(r'\[\s*([{"\]]|$)')
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_MAX_CELL_CHARACTERS = 10_000_000  # the csv module's own limit is less than the text of a three-hour talk
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # "surrogateescape" turns bytes that are not UTF-8 into the latter
_OPTION_TYPES = {name: {hint, *get_args(hint)} for name, hint in get_type_hints(Options).items()}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_JSON = json.JSONDecoder(parse_constant=lambda _: None)  # Python writes NaN for a missing value, which is not JSON

_Lines = Iterator[tuple[int, str]]
_Records = Iterator[tuple[int, dict[str, Any], bool]]  # the line, the fields, and whether commas are decimal


@dataclass(frozen=True)
class Row:
    """One recording. `fields` has every column under its lower-case name, with `audio` as it was written."""

    line: int
    audio: Path
    fields: dict[str, Any]
    has_decimal_commas: bool = field(default=False, compare=False)  # as a table with semicolons has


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
        with path.open("rb") as data:
            file = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), "surrogateescape")
            for line, fields, has_decimal_commas in _records(_lines(file), path.suffix.lower(), required):
                _check(line, fields, required)
                row = Row(
                    line, folder / spelled_as_on_disk(fields["audio"].strip(), folder), fields, has_decimal_commas
                )
                yield row
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{name}: {error}; save the manifest as CSV or JSON Lines in UTF-8") from None
    except _LineError as error:
        raise InputError(f"{name}, {error}") from None
    if row is None:
        raise InputError(f"{name}: the manifest lists no recordings")


def is_media_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in MEDIA_SUFFIXES


def spelled_as_on_disk(audio: str, folder: str | Path) -> str:
    """Return the path as the disk has it. Windows writes backslashes, and a Mac may write é as two characters."""
    if audio.startswith("~/"):
        audio = os.path.expanduser(audio)
    if audio.isascii() and "\\" not in audio:
        return audio
    paths = audio, audio.replace("\\", "/")
    spellings = [*paths, *(unicodedata.normalize(form, path) for path in paths for form in ("NFC", "NFD"))]
    return next((name for name in spellings if os.path.exists(os.path.join(folder, name))), audio)


def option_values(row: Row) -> dict[str, Any]:
    """Return the row's cells that name an option and are not empty. `Options` refuses any of the wrong kind."""
    cells = {name.replace(" ", "_").replace("-", "_"): cell for name, cell in row.fields.items()}
    given = [name for name, cell in cells.items() if name in _OPTION_TYPES and cell not in _NO_VALUE]
    values = {name: _option_value(name, cells[name], row.has_decimal_commas) for name in given}
    # A column named speakers is more often a note than a request. And a row is not to name further files.
    notes = ["known_speakers", *(() if values.get("diarize") else SPEAKER_COUNTS)]
    return {name: value for name, value in values.items() if name not in notes}


def _option_value(name: str, cell: Any, has_decimal_commas: bool) -> Any:
    """Return a cell as its option's type. A table has only text, and a spreadsheet may write 5 as 5.0."""
    types = _OPTION_TYPES[name]
    if bool in types:
        return _TRUTHS.get(str(cell).strip().lower(), cell)
    if ... in types and isinstance(cell, str) and cell.startswith("["):  # a list, as pandas or JSON writes one
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return json.loads(json.dumps(ast.literal_eval(cell)))
    if types & {int, float} and isinstance(cell, str | float):
        with suppress(ValueError):
            if name == "suppress_tokens":
                return [int(token) for token in str(cell).split(",")]
            if name in ("start", "end") and (clock := _CLOCK.fullmatch(str(cell))):
                hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
                return 3600 * hours + 60 * minutes + seconds
            number, marks = _THOUSANDS_MARK.subn("", unicodedata.normalize("NFKC", str(cell)))
            decimals = _DECIMAL_COMMA.fullmatch(number)
            if decimals and (has_decimal_commas or marks or len(decimals[1]) != 3):  # 1,500 may be either: refused
                number = number.replace(",", ".")
            return int(Decimal(number)) if float(number).is_integer() else float(number)
    return cell


def _lines(file: TextIO) -> _Lines:
    for line, text in enumerate(file, start=1):
        if stray := _NOT_TEXT.search(text):
            byte = f"byte 0x{ord(stray[0]) % 256:02x} at column {stray.end()}"
            raise _LineError(line, f"not UTF-8 text ({byte}); save the manifest as CSV or JSON Lines in UTF-8")
        yield line, text


def _records(lines: _Lines, suffix: str, required: list[str]) -> _Records:
    lines, ahead = tee(lines)
    first = next((text.strip() for _, text in _without_comments(ahead)), None)
    if first is None:
        return iter(())
    if _OPENS_A_JSON_LIST.match(first):
        return _json_list_records(lines)
    if suffix in _JSON_SUFFIXES or first.startswith("{"):
        return _json_records(_without_comments(lines))
    if required == ["audio"] and _is_path(first):
        return _path_records(_without_comments(lines))
    return _table_records(lines, required)


def _without_comments(lines: _Lines) -> _Lines:
    """Leave out empty lines and those that begin with "# ", unless they name a recording."""
    return ((line, text) for line, text in lines if text.strip() and (not text.startswith("# ") or _is_path(text)))


def _is_path(text: str) -> bool:
    """Whether a first line names a recording, and so is neither a title nor a header."""
    return is_media_name(text.strip().strip('"').partition("?")[0]) and "\t" not in text


def _path_records(lines: _Lines) -> _Records:
    """Read a list of paths. Windows puts quotes around a path that is copied."""
    return ((line, {"audio": path}, False) for line, text in lines if (path := text.strip().strip('"')))


def _json_records(lines: _Lines) -> _Records:
    for line, text in lines:
        try:
            record = _JSON.decode(text)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
            raise _LineError(line, f"each line must be one JSON object ({cause})") from None
        if not isinstance(record, dict):
            raise _LineError(line, 'each line must be one JSON object, such as {"audio": "talk.mp3"}')
        yield line, _json_fields(line, record), False


def _json_list_records(lines: _Lines) -> _Records:
    """Read one JSON list, of objects or of paths, an item at a time so that each has its line."""
    text = "".join(text for _, text in lines)
    line, start, end = 1, 0, text.index("[") + 1
    while not text.startswith("]", position := _BETWEEN_ITEMS.match(text, end).end()):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, position), position
        try:
            item, end = _JSON.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _LineError(line, f"the JSON list cannot be read ({error})") from None
        yield line, _json_fields(line, item if isinstance(item, dict) else {"audio": item}), False
    if text[position + 1 :].strip():
        raise _LineError(1 + text.count("\n", 0, position), "the JSON list ends here, but the file goes on")


def _json_fields(line: int, record: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_column_names(line, list(record)), record.values(), strict=True))


def _table_records(lines: _Lines, required: list[str]) -> _Records:
    header_line, delimiter, header = _find_header(lines, required)
    names = _column_names(header_line, header)
    while not names[-1]:  # spreadsheets pad rows with empty cells
        names.pop()
    for line, cells in _table_rows(lines, header_line, delimiter):
        if any(cells[len(names) :]):
            cause = f"more cells than the header on line {header_line} has; put quotes around text with {delimiter!r}"
            raise _LineError(line, cause)
        if any(cells) and cells[: len(names)] != header[: len(names)]:  # joined files repeat the header
            yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name}, delimiter == ";"


def _find_header(lines: _Lines, required: list[str]) -> tuple[int, str, list[str]]:
    """Find the first line with the required columns, and the delimiter that shows them."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    candidates = []
    for line, text in islice(lines, _MAX_TITLE_LINES):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            found = _with_audio_column([cell.strip().lower() for cell in cells])
            missing = [name for name in required if name not in found]
            if not missing:
                return line, delimiter, [cell.strip() for cell in cells]
            candidates.append((line, missing, list(filter(None, found))))
    line, missing, found = min(candidates, key=lambda candidate: (len(candidate[1]), -len(candidate[2])))
    raise _LineError(line, f"no header with a column named {missing[0]!r}; this line has {', '.join(found):.200}")


def _table_rows(lines: _Lines, header_line: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the line that it starts on, since a quoted cell can span several."""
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
    return _with_audio_column(names)


def _with_audio_column(names: list[str]) -> list[str]:
    """Return the names with `audio` in place of its synonym, if there is just one."""
    synonyms = [name for name in names if name not in ("", "name") and _AUDIO_NAMES.fullmatch(name)]
    return ["audio" if synonyms == [name] else name for name in names]


def _check(line: int, fields: dict[str, Any], required: list[str]) -> None:
    for name in required:
        if name not in fields:
            raise _LineError(line, f"{name!r} is missing; the row has {', '.join(fields) or 'nothing'}")
        if not isinstance(fields[name], str):
            raise _LineError(line, f"{name!r} must be text, not {json.dumps(fields[name]):.40}")
    if not fields["audio"].strip():
        raise _LineError(line, "'audio' is empty")
