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


def most(findings: Iterable[object]) -> bool:
    found = [bool(finding) for finding in findings]
    return sum(found) > len(found) / 2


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
