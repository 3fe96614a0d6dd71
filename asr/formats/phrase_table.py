"""Finding the hotwords among the rows and columns of a spreadsheet."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence

from asr.core.errors import InputError

_SURE_HEADING = re.compile(r"(hot ?word|key ?word|phrase)s?:?", re.IGNORECASE)
_HEADING = re.compile(rf"{_SURE_HEADING.pattern}|((word|term|name)s?|vocabulary|glossary):?", re.IGNORECASE)
_MAX_TITLE_ROWS = 10

Row = list[str]


def read_cells(lines: Sequence[str], is_table: bool, warn: Callable[[str], None]) -> list[str]:
    """Return the cells that hold phrases. In a list with no columns, each line is one."""
    readings = [_tidy(csv.reader(lines, delimiter=delimiter)) for delimiter in "\t;,|"]
    for rows in readings:
        if (first := _find_headings(rows, is_table)) is not None:
            return _headed_cells(rows[first], rows[first + 1 :], warn)
    tables = (rows for rows in readings if is_table and _has_columns(rows))
    plain = (next(csv.reader([line.strip().strip(",;")], delimiter="\t")) for line in lines)
    rows = next(tables, []) or _tidy(plain)
    for row in rows:
        if len(_filled(row)) > 1:
            cells = " | ".join(_filled(row))
            raise InputError(f"a row has several columns ({cells:.60}); head the one to be read with the word Phrase")
    return _below_heading([_filled(row)[0] for row in rows])


def most(findings: Iterable[object]) -> bool:
    found = [bool(finding) for finding in findings]
    return sum(found) > len(found) / 2


def _has_columns(rows: Sequence[Row]) -> bool:
    """Whether most rows have several cells. Below a lone heading, a comma is text."""
    return len(rows) > 1 and not _HEADING.fullmatch(",".join(rows[0])) and most(len(row) > 1 for row in rows)


def _find_headings(rows: Sequence[Row], is_table: bool) -> int | None:
    """Return which row heads several columns. A title may stand above it."""
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if len(_filled(row)) > 1 and any(map(_HEADING.fullmatch, row)):
            # In a plain list, "Word, Excel" may be a line like any other.
            is_sure = is_table and (index == 0 < len(rows) - 1 or "word" not in map(str.lower, row))
            return index if is_sure or most(len(below) == len(row) for below in rows[index + 1 :]) else None
    return None


def _headed_cells(headings: Row, rows: Sequence[Row], warn: Callable[[str], None]) -> list[str]:
    columns = [index for index, heading in enumerate(headings) if _HEADING.fullmatch(heading)]
    if len(columns) > 1 or not _SURE_HEADING.fullmatch(headings[columns[0]]):
        read = " and ".join(headings[index] for index in columns)
        warn(f"of the columns {', '.join(_filled(headings)):.100}, the hotwords are taken from {read}")
    return [row[index] for row in rows for index in columns if index < len(row) and row[index] != headings[index]]


def _below_heading(cells: list[str]) -> list[str]:
    """Leave out a single column's heading and title. "Word" may be the product, and so may a "Name" further down."""
    for index, cell in enumerate(cells[:_MAX_TITLE_ROWS]):
        if _SURE_HEADING.fullmatch(cell) and (index == 0 or index + 1 < len(cells)):
            return cells[index + 1 :]
    return cells[1:] if cells and cells[0].lower() != "word" and _HEADING.fullmatch(cells[0]) else cells


def _filled(row: Row) -> Row:
    return [cell for cell in row if cell]


def _tidy(rows: Iterable[Row]) -> list[Row]:
    tidy = ([" ".join(cell.split()) for cell in row] for row in rows)
    return [row for row in tidy if any(row)]
