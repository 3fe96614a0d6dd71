"""What the line-based formats share: text that stays on its line, speakers' labels and whole milliseconds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

from asr.core.results import Word
from asr.text.sentences import ends_sentence

T = TypeVar("T")

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+")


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


def clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def split_between(items: Sequence[T], must_part: Callable[[T, T], bool]) -> Iterator[list[T]]:
    """Yield the runs of items, cut wherever two neighbours must part."""
    starts = [index for index in range(len(items)) if not index or must_part(items[index - 1], items[index])]
    return (list(items[first:stop]) for first, stop in pairwise([*starts, len(items)]))


def sentences(words: Sequence[Word]) -> list[list[Word]]:
    return list(split_between(words, lambda word, following: ends_sentence(word.word, following.word)))


def most(findings: Iterable[object]) -> bool:
    found = [bool(finding) for finding in findings]
    return sum(found) > len(found) / 2


def count_directions(text: str) -> Counter[bool]:
    """Count the words by whether they read from right to left. Those with no letter have no direction."""
    counts: Counter[bool] = Counter()
    for word in text.split():
        classes = {unicodedata.bidirectional(character) for character in word}
        if classes & {"L", "R", "AL"}:
            counts[bool(classes & {"R", "AL"})] += 1
    return counts
