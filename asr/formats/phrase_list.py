"""Reading a list of hotwords, as editors save it or among the rows and columns of a spreadsheet."""

import csv
import io
import json
import logging
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from asr.core.errors import InputError
from asr.formats.lines import most
from asr.formats.reader import DOCUMENTS, decode_text, read_file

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

_SURE_HEADING = re.compile(r"(hot ?word|key ?word|phrase)s?:?", re.IGNORECASE)
_HEADING = re.compile(rf"{_SURE_HEADING.pattern}|((word|term|name)s?|vocabulary|glossary):?", re.IGNORECASE)
_MAX_TITLE_ROWS = 10

Row = list[str]


def read_hotwords(path: str | os.PathLike[str]) -> tuple[str, ...]:
    """Return the phrases in a text file with one on each line, in a spreadsheet's column, or in a JSON list."""

    def warn(message: str) -> None:
        log.warning("warning: %s: %s", path, message)

    content = read_file(path, MAX_LIST_BYTES)
    try:
        if len(content) > MAX_LIST_BYTES:
            raise InputError(f"a list of hotwords may have at most {MAX_LIST_BYTES // 2**20} MB")
        if content.startswith(tuple(DOCUMENTS)):
            raise InputError("not plain text; save the list as text or CSV, with one phrase on each line")
        text = _visible(decode_text(content, str(path)))
        lines = [line for line in io.StringIO(text, newline=None) if not _NO_PHRASE.match(line)]
        is_table = Path(path).suffix.lower() in _TABLE_SUFFIXES
        is_json = _JSON.search("".join(lines[:3]))  # even faulty JSON, as below a comment
        entries = _from_json("".join(lines)) if is_json else _from_lines(lines, is_table, warn)
        if not (phrases := tuple(dict.fromkeys(filter(None, _without_weights(entries, warn))))):
            raise InputError("it lists no phrases")
        return phrases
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
    cells = _read_cells(lines, is_table, warn)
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


def _read_cells(lines: Sequence[str], is_table: bool, warn: Callable[[str], None]) -> list[str]:
    """Return the cells that hold phrases. In a list with no columns, each line is one."""
    readings = {delimiter: _tidy(csv.reader(lines, delimiter=delimiter)) for delimiter in "\t;,|"}
    is_markdown = most(line.startswith("|") for line in lines)
    for delimiter, rows in readings.items():
        if (first := _find_headings(rows, is_table or is_markdown or delimiter == "\t")) is not None:
            if first:
                warn(f"all above the headings {', '.join(_filled(rows[first])):.100} is left out as a title")
            return _headed_cells(rows[first], rows[first + 1 :], warn)
    tables = (rows for rows in readings.values() if is_table and _has_columns(rows))
    plain = (next(csv.reader([line.strip().strip(",;")], delimiter="\t")) for line in lines)
    rows = next(tables, []) or _tidy(plain)
    for row in rows:
        if len(_filled(row)) > 1:
            cells = " | ".join(_filled(row))
            raise InputError(f"a row has several columns ({cells:.60}); head the one to be read with the word Phrase")
    return _below_heading([_filled(row)[0] for row in rows], is_table, warn)


def _has_columns(rows: Sequence[Row]) -> bool:
    """Whether the first row and most others have several cells. Otherwise a comma is text."""
    return len(rows) > 1 and len(rows[0]) > 1 and most(len(row) > 1 for row in rows)


def _find_headings(rows: Sequence[Row], is_table: bool) -> int | None:
    """Return which row heads several columns. In a table, a title may stand above it."""
    for index, row in enumerate(rows[: _MAX_TITLE_ROWS if is_table else 1]):
        if len(_filled(row)) > 1 and any(map(_HEADING.fullmatch, row)):
            fits_below = most(len(below) == len(row) for below in rows[index + 1 :])
            if index:  # rows above that are as full as this one are no title
                is_heading = fits_below and not most(len(_filled(above)) >= len(_filled(row)) for above in rows[:index])
            elif is_table:
                is_heading = len(rows) > 1 or "word" not in map(str.lower, row)
            else:  # "Word, Excel" is a line like any other
                is_heading = fits_below and "word" not in map(str.lower, row)
            if is_heading:
                return index
            break
    # The other columns may have no heading, as the row numbers of pandas and R have none.
    has_columns = is_table and any(1 < len(_filled(row)) <= len(rows[0]) for row in rows[1:])
    return 0 if has_columns and any(map(_HEADING.fullmatch, rows[0])) else None


def _headed_cells(headings: Row, rows: Sequence[Row], warn: Callable[[str], None]) -> list[str]:
    columns = [index for index, heading in enumerate(headings) if _HEADING.fullmatch(heading)]
    if len(columns) > 1 or not _SURE_HEADING.fullmatch(headings[columns[0]]):
        read = " and ".join(headings[index] for index in columns)
        warn(f"of the columns {', '.join(_filled(headings)):.100}, the hotwords are taken from {read}")
    return [row[index] for row in rows if row != headings for index in columns if index < len(row)]


def _below_heading(cells: list[str], is_table: bool, warn: Callable[[str], None]) -> list[str]:
    """Leave out a single column's heading, which only its first line can be. "Word" may be the product."""
    if cells and cells[0].lower() != "word" and _HEADING.fullmatch(cells[0]):
        if not is_table:
            warn(f"the first line, {cells[0]!r}, is left out as a heading; move it down if it is a phrase")
        return cells[1:]
    if is_table and (heading := next(filter(_SURE_HEADING.fullmatch, cells[:_MAX_TITLE_ROWS]), None)):
        warn(f"{heading!r} and the lines above it are read as phrases; delete them if they are a heading and a title")
    return cells


def _filled(row: Row) -> Row:
    return [cell for cell in row if cell]


def _tidy(rows: Iterable[Row]) -> list[Row]:
    tidy = ([" ".join(cell.split()) for cell in row] for row in rows)
    return [row for row in tidy if any(row)]
