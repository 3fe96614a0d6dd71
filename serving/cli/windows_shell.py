"""What a Unix shell does for a command, and one on Windows does not."""

import glob
import io
import sys
from collections.abc import Iterable
from pathlib import Path

from asr.utils import WINDOWS


def write_utf8() -> None:
    """Windows gives a pipe or a file its legacy code page, which cannot hold most languages."""
    for stream in (sys.stdout, sys.stderr) if WINDOWS else ():
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def with_wildcards_expanded(paths: Iterable[Path]) -> list[Path]:
    """Expand * and ?, which no name on Windows can hold. A pattern that matches nothing stays, to be reported."""
    return [match for path in paths for match in _matches(path) or [path]]


def _matches(path: Path) -> list[Path]:
    if not (WINDOWS and {*str(path)} & {"*", "?"}):
        return []
    return sorted(map(Path, glob.glob(str(path).replace("[", "[[]"))))  # brackets are common in names
