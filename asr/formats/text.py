"""What the line-based formats share: text that stays on its line, speakers' labels and whole milliseconds."""

import re

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


def one_line(text: str | None) -> str:
    """Stripped, with one space for each run of spaces, line ends, tabs and unprintable codes."""
    return _BLANKS.sub(" ", text or "").strip()


def without_blanks(text: str) -> str:
    return one_line(text).replace(" ", "")


def label(speaker: str | None) -> str:
    name = one_line(speaker)
    return f"{name}: " if name else ""


def milliseconds(seconds: float) -> int:
    return max(0, round(seconds * 1000))
