"""A batch's results as CSV, for a spreadsheet."""

import csv
import io
import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from serving.jobs.batch.results import OWN_KEYS

_BEGINS_A_FORMULA = ("=", "+", "-", "@")


def as_csv(read_lines: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    """Yield the CSV of the lines of results.jsonl. They are read twice, since each may bring columns of its own."""
    columns = dict.fromkeys(OWN_KEYS)
    for line in read_lines():
        columns |= dict.fromkeys(json.loads(line))
    yield "\ufeff".encode() + _row(columns)  # without the mark, Excel would not take it for UTF-8
    for result in map(json.loads, read_lines()):
        result["warnings"] = " ".join(dict.fromkeys(warning["code"] for warning in result.get("warnings", ())))
        yield _row(map(result.get, columns))


def _row(values: Iterable[Any]) -> bytes:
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
