"""Reading a list of hotwords, as editors and spreadsheets save it."""

import csv
import io
import json
import logging
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from asr.core.errors import InputError
from asr.formats.phrase_table import most, read_cells
from asr.formats.reader import decode_text

log = logging.getLogger("sayso")

MAX_LIST_BYTES = 8 * 2**20

_TABLE_SUFFIXES = (".csv", ".tsv")
_BULLET = re.compile(r"^\s*[-*•]\s+")
_NUMBER = re.compile(r"^\s*\d{1,5}[.)]\s+")
# An empty line, a comment, a code fence, Excel's hint, or a rule as under the headings of a Markdown table.
_NO_PHRASE = re.compile(r"\s*+($|#+ |```|sep=.$|[-=|: ]{3,}$)")
_JSON = re.compile(r"""(?m)^\s*(\[\s*["'{\]]|\{\s*["'}])""")
_SEPARATOR = re.compile(r"[;；，、]|(?<!\d),|,(?!\d)")  # not the comma of 1,000
_QUOTED_IN_ROW = re.compile(r'", *[^\s,]|, *"')
_SEMICOLON = re.compile("[;；]")
# Other engines take "Okonkwo:2.0" or "Okonkwo :2", but "John 3:16" is a phrase.
_WEIGHT = re.compile(r"(?<=[^\d\s]) ?:-?\d{1,3}(\.\d+)?$|(?<=\S)( :|: | : |:)-?\d{1,3}\.\d+$")
_HAN_AND_NUMBER = re.compile(r".*[\u3400-\u9fff] \d{1,3}")
_INVISIBLE = re.compile(r"[\ufeff\u200b\u200e\u200f\u2060\xad\x1a\0]|\x1b\[[\d;]*m")
_NOT_PLAIN_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"%PDF")  # Office's two formats, RTF and PDF


def read_hotwords(path: str | os.PathLike[str]) -> tuple[str, ...]:
    """Return the phrases in a text file with one on each line, in a spreadsheet's column, or in a JSON list."""

    def warn(message: str) -> None:
        log.warning("warning: %s: %s", path, message)

    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_LIST_BYTES + 1)
        if len(content) > MAX_LIST_BYTES:
            raise InputError(f"a list of hotwords may have at most {MAX_LIST_BYTES // 2**20} MB")
        if content.startswith(_NOT_PLAIN_TEXT):
            raise InputError("not plain text; save the list as text or CSV, with one phrase on each line")
        text = _visible(decode_text(content, str(path)))
        lines = [line for line in io.StringIO(text, newline=None) if not _NO_PHRASE.match(line)]
        is_table = Path(path).suffix.lower() in _TABLE_SUFFIXES
        is_json = _JSON.search("".join(lines[:3]))  # even faulty JSON, as below a comment
        entries = _from_json("".join(lines)) if is_json else _from_lines(lines, is_table, warn)
        if not (phrases := tuple(dict.fromkeys(filter(None, _without_weights(entries, warn))))):
            raise InputError("it lists no phrases")
        return phrases
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _visible(text: str) -> str:
    return _INVISIBLE.sub("", unicodedata.normalize("NFC", text))


def _from_json(text: str) -> list[str]:
    """Read a list of strings, which may be the one value of an object."""
    wanted = 'a list in JSON holds only phrases in double quotes, as in ["Okonkwo", "TeamViewer"]'
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{wanted}: {error}") from None
    if isinstance(values, dict) and len(values) == 1:
        [values] = values.values()
    if not (isinstance(values, list) and all(isinstance(value, str) for value in values)):
        raise InputError(wanted)
    return [" ".join(_visible(value).split()) for value in values]


def _from_lines(lines: list[str], is_table: bool, warn: Callable[[str], None]) -> list[str]:
    lines = [_BULLET.sub("", line) for line in lines]
    if most(map(_NUMBER.match, lines)):  # among other lines, "1. FC Köln" is a name
        lines = [_NUMBER.sub("", line) for line in lines]
    if len(lines) == 1 and _QUOTED_IN_ROW.search(lines[0]):  # one row, whose quotes tell its commas apart
        return [" ".join(cell.split()) for cell in next(csv.reader(lines, skipinitialspace=True))]
    bare = {" ".join(line.split()).strip(",; ") for line in lines}  # a cell that is none of these was in quotes
    cells = read_cells(lines, is_table, warn)
    if most(len(_SEPARATOR.findall(line)) > 1 for line in bare) and cells and bare >= set(cells):
        warn(f"lines such as {cells[0]!r:.60} are read as lists; put a line in double quotes to keep it one phrase")
        return [phrase for cell in cells for phrase in _split_list(cell)]
    if doubtful := [cell for cell in cells if (cell in bare or '"' in cell) and _SEPARATOR.search(cell)]:
        warn(
            f"lines such as {doubtful[0]!r:.60} are each read as one phrase; give several phrases a line each,"
            " or put the line in double quotes if it is one"
        )
    return cells


def _split_list(line: str) -> list[str]:
    """Cut at semicolons if there are any, as in "Smith, John; Lee, Ann", and otherwise at commas."""
    separator = _SEMICOLON if _SEMICOLON.search(line) else _SEPARATOR
    return [phrase.strip() for phrase in separator.split(line)]


def _without_weights(entries: Sequence[str], warn: Callable[[str], None]) -> list[str]:
    if weighted := next(filter(_WEIGHT.search, entries), None):
        warn(f"weights as in {weighted!r:.60} are left out, since hotword_weight holds for the whole list")
    elif most(map(_HAN_AND_NUMBER.fullmatch, entries)):  # FunASR's weights, or model numbers
        warn(f"numbers as in {entries[0]!r:.60} are read as part of their phrases; delete them if they are weights")
    return [_WEIGHT.sub("", entry) for entry in entries]
