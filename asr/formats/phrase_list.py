"""Reading a list of hotwords, as editors and spreadsheets save it."""

import csv
import io
import os
import re
import unicodedata
from pathlib import Path

from asr.core.errors import InputError
from asr.formats.reading import decode_text

MAX_LIST_BYTES = 8 * 2**20

_TABLE_SUFFIXES = (".csv", ".tsv")
_HEADING = re.compile(r"(hot ?word|key ?word|word|phrase|term|name)s?|vocabulary|glossary", re.IGNORECASE)
_BULLET = re.compile(r"^[-*•]\s+")
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060\xad\x1a]")
_NOT_PLAIN_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"%PDF")  # Office's two formats, RTF and PDF


def read_hotwords(path: str | os.PathLike[str]) -> tuple[str, ...]:
    """Return the phrases in a text file with one on each line, or in a spreadsheet's one column."""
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
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _phrases(text: str, is_table: bool) -> tuple[str, ...]:
    stripped = (_BULLET.sub("", line.strip()) for line in io.StringIO(text, newline=None))
    lines = {number: line for number, line in enumerate(stripped, 1) if line and not line.startswith(("# ", "sep="))}
    # A table has its delimiter in every row. In any other list, a comma is part of its phrase.
    delimiters = (each for each in ";," if is_table and all(each in line for line in lines.values()))
    delimiter = next(delimiters, "\t")
    phrases = list(dict.fromkeys(filter(None, (_phrase(number, line, delimiter) for number, line in lines.items()))))
    if phrases and _HEADING.fullmatch(phrases[0]):
        del phrases[0]
    if not phrases:
        raise InputError("it lists no phrases")
    return tuple(phrases)


def _phrase(number: int, line: str, delimiter: str) -> str:
    """Return a line's phrase. A spreadsheet quotes some cells, and pads its rows with empty ones."""
    try:
        cells = [cell for cell in next(csv.reader([line.strip(",; ")], delimiter=delimiter)) if cell.strip()]
    except csv.Error as error:
        raise InputError(f"line {number}: {error}") from None
    if len(cells) > 1:
        raise InputError(f"line {number} has several columns ({line:.60}); save only the column of phrases")
    return " ".join("".join(cells).split())
