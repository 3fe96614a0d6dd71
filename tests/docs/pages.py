"""The manual's pages, as the tests read them.

Every `sh` and `python` block is run, in its page's order. A comment on the line before a block changes that:

    <!-- not run: REASON -->              Its commands are only parsed.
    <!-- not run on this page: REASON --> The same, for every block from here on.
    <!-- output -->                       It is what the block before it prints.
    <!-- output of: COMMAND -->           It is what that command prints.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ALL_PAGES = [*MANUAL, ROOT / "CHANGELOG.md", ROOT / "samples/README.md"]
RUNNABLE = ("sh", "python")

_MARK = re.compile(r"<!-- (not run|not run on this page|output|output of)(?:: (.+))? -->")


@dataclass(frozen=True)
class Block:
    place: str  # page:line
    language: str
    text: str
    why_not_run: str | None = None
    is_output: bool = False

    @property
    def lines(self) -> list[str]:
        """A shell block's lines, with continued ones joined."""
        return [line for line in self.text.replace("\\\n", "").splitlines() if line.strip()]


def name_of(page: Path) -> str:
    return page.relative_to(ROOT).as_posix()


@cache
def tokens(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def inline(page: Path, kind: str) -> list[Token]:
    """Return the page's links, images or code spans, by markdown-it's name for them."""
    return [child for token in tokens(page) for child in token.children or () if child.type == kind]


def anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub gives to the page's headings."""
    titles = [tokens(page)[index + 1].content for index, each in enumerate(tokens(page)) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def blocks(page: Path) -> Iterator[Block]:
    kind = argument = reason_for_page = None
    for token in tokens(page):
        if token.type in ("fence", "code_block"):
            place = f"{name_of(page)}:{token.map[0] + 1}"
            if kind == "output of":
                yield Block(place, "sh", argument)
            reason = argument if kind == "not run" else reason_for_page
            yield Block(place, token.info, token.content, reason, is_output=kind in ("output", "output of"))
        mark = _MARK.fullmatch(token.content.strip()) if token.type == "html_block" else None
        kind, argument = mark.groups() if mark else (None, None)
        if kind == "not run on this page":
            reason_for_page = argument


def commands(line: str) -> list[list[str]]:
    """Return the words of each command in a shell line, without variables, redirections and comments."""
    plain = re.sub(r" [<>] \S+", "", line)
    words = (shlex.split(command, comments=True) for command in plain.split(" | "))
    return [each[1:] if "=" in each[0] else each for each in words if each]
