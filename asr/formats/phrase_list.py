"""Reading a list of hotwords, as editors and spreadsheets save it."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from asr.core.errors import InputError
from asr.formats.reading import decode_text

MAX_LIST_BYTES = 8 * 2**20

_TABLE_SUFFIXES = (".csv", ".tsv")
_HEADING = re.compile(r"(hot ?word|key ?word|word|phrase|term|name)s?|vocabulary|glossary", re.IGNORECASE)
_BULLET = re.compile(r"^\s*[-*•]\s+")
_NUMBER = re.compile(r"^\s*\d{1,5}[.)]\s+")
_NO_PHRASE = re.compile(r"\s*($|# |```|sep=.$)")  # an empty line, a comment, a code fence, or Excel's hint
_INVISIBLE = re.compile(r"[\ufeff\u200b\u200e\u200f\u2060\xad\x1a\0]|\x1b\[[\d;]*m")
_NOT_PLAIN_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"%PDF")  # Office's two formats, RTF and PDF


def read_hotwords(path: str | os.PathLike[str]) -> tuple[str, ...]:
    """Return the phrases in a text file with one on each line, or in one column of a spreadsheet."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_LIST_BYTES + 1)
        if len(content) > MAX_LIST_BYTES:
            raise InputError(f"a list of hotwords may have at most {MAX_LIST_BYTES // 2**20} MB")
        if content.startswith(_NOT_PLAIN_TEXT):
            raise InputError("not plain text; save the list as text or CSV, with one phrase on each line")
        text = _INVISIBLE.sub("", unicodedata.normalize("NFC", decode_text(content, str(path))))
        return _phrases(text, is_table=Path(path).suffix.lower() in _TABLE_SUFFIXES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _phrases(text: str, is_table: bool) -> tuple[str, ...]:
    lines = [_BULLET.sub("", line) for line in io.StringIO(text, newline=None) if not _NO_PHRASE.match(line)]
    if _most(map(_NUMBER.match, lines)):  # among other lines, "1. FC Köln" is a name
        lines = [_NUMBER.sub("", line) for line in lines]
    rows = [row for row in _rows(lines, is_table) if any(row)]
    if rows and (column := _headed_column(rows[0])) is not None:
        rows = [row[column : column + 1] for row in rows[1:]]
    for row in rows:
        if len(filled := [*filter(None, row)]) > 1:
            cells = " | ".join(filled)
            raise InputError(f"a row has several columns ({cells:.60}); head the one to be read with the word Phrase")
    if not (phrases := tuple(dict.fromkeys(cell for row in rows for cell in row if cell))):
        raise InputError("it lists no phrases")
    return phrases


def _rows(lines: list[str], is_table: bool) -> list[list[str]]:
    """Return each row's cells. In a list that is no table, a comma is just text."""
    readings = (_tidy(csv.reader(lines, delimiter=delimiter)) for delimiter in "\t;," if is_table)
    table = next((rows for rows in readings if rows and _has_columns(rows)), None)
    return table or _tidy(next(csv.reader([line.strip().strip(",;")], delimiter="\t")) for line in lines)


def _has_columns(rows: list[list[str]]) -> bool:
    """Whether the rows are a table, of which some may lack their last cells."""
    return len(rows[0]) > 1 and (_headed_column(rows[0]) is not None or _most(len(row) > 1 for row in rows))


def _headed_column(first_row: list[str]) -> int | None:
    if [cell.lower() for cell in first_row if cell] == ["word"]:  # with no other heading, it may be the product
        return None
    return next((index for index, cell in enumerate(first_row) if _HEADING.fullmatch(cell)), None)


def _most(findings: Iterable[object]) -> bool:
    found = [bool(finding) for finding in findings]
    return sum(found) > len(found) / 2


def _tidy(rows: Iterable[list[str]]) -> list[list[str]]:
    return [[" ".join(cell.split()) for cell in row] for row in rows]
