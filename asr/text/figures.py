"""Numbers in figures as Whisper writes them: from ten up, and only where the words can mean nothing else."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from text_to_num import find_numbers

from asr.text.words import spoken_part

LANGUAGES = ("da", "de", "en", "es", "fr", "it", "nl", "pt")
FIRST_IN_FIGURES = 10
GROUPED_FROM = 10_000
CENTURIES = range(13, 21)  # "twelve thirty" is more likely a time
# Alone, these are also words of their own: "pour cent", "mil gracias", "a thousand times".
_ROUND = {100, 1000, 10**6, 10**9, 10**12}
_LARGE_UNIT = re.compile(r"(m|b|tr)i(l+[ijh]?|lj)[oóõãa].*", re.IGNORECASE)  # million, miljard, bilhões
_DECADE = re.compile(r"(twen|thir|for|fif|six|seven|eigh|nine)ties|hundreds")
_ENGLISH_SIGNS = {"percent": "{}%", "dollars": "${}"}


class Figure(NamedTuple):
    """The text that replaces some words."""

    first: int
    stop: int
    text: str
    value: float = 0.0


@dataclass
class _Word:
    """A word as text2num reads it."""

    bare: str
    follows_punctuation: bool

    def text(self) -> str:
        return self.bare

    def nt_separated(self, previous: "_Word") -> bool:
        return self.follows_punctuation

    def not_a_number_part(self) -> bool:
        return False


def in_figures(texts: Sequence[str], language: str) -> Iterator[tuple[int, int, str]]:
    """Yield the first word of each number, the one after its last, and its text with the punctuation around it."""
    if language not in LANGUAGES:
        return
    spoken = [spoken_part(text) for text in texts]
    before = [text[: part.start] for text, part in zip(texts, spoken, strict=True)]
    after = [text[part.stop :] for text, part in zip(texts, spoken, strict=True)]
    marks = [(earlier + own).strip() for earlier, own in zip(["", *after], before, strict=False)]
    words = [_Word(text[part], bool(mark)) for text, part, mark in zip(texts, spoken, marks, strict=True)]
    for run in _runs(words, language):
        if figure := _year(run, words) if language == "en" and len(run) > 1 else _number(run, words, language):
            yield figure.first, figure.stop, before[figure.first] + figure.text + after[figure.stop - 1]


def _runs(words: Sequence[_Word], language: str) -> list[list[Figure]]:
    """Return the numbers, with those that follow each other directly in one list."""
    # The library would add up "two point five million" wrongly, and Whisper leaves such units in words.
    masked = [_Word("unit", True) if _LARGE_UNIT.fullmatch(word.bare) else word for word in words]
    found = [Figure(each.start, each.end, each.text, each.value) for each in find_numbers(masked, language, 0)]
    runs: list[list[Figure]] = []
    for figure in found:
        if runs and not words[figure.first].follows_punctuation and _joins(words[runs[-1][-1].stop : figure.first]):
            runs[-1].append(figure)
        else:
            runs.append([figure])
    return runs


def _joins(between: Sequence[_Word]) -> bool:
    """Whether these words make one number of those on either side."""
    said = [word.bare.lower() for word in between]
    has_unit = bool(said and _LARGE_UNIT.fullmatch(said[0]))
    return said in ([], ["oh"], ["o"]) or (has_unit and said[1:] in ([], ["and"]))


def _year(run: Sequence[Figure], words: Sequence[_Word]) -> Figure | None:
    """Read "fourteen sixty two" and "nineteen oh five". Other numbers in a row may be a time or a code, and stay."""
    century, *_, last = run
    said = [word.bare.lower() for word in words[century.stop : last.stop]]
    is_late = len(run) == 2 and century.stop == last.first and 10 <= last.value < 100
    is_early = len(said) == 2 and said[0] in ("oh", "o") and 0 < last.value < 10
    if century.text.isdigit() and last.text.isdigit() and century.value in CENTURIES and (is_late or is_early):
        return Figure(century.first, last.stop, f"{century.text}{last.value:02.0f}")
    return None


def _number(run: Sequence[Figure], words: Sequence[_Word], language: str) -> Figure | None:
    [figure, *others] = run
    first, stop, text, value = figure
    opening = words[first].bare.lower()
    if others or text.endswith(".") or (stop - first == 1 and value in _ROUND):  # "12." would end the sentence
        return None
    if language == "en" and opening in ("hundred", "thousand"):
        if not (first and words[first - 1].bare.lower() == "a"):
            return None
        first -= 1
    unit = words[stop].bare.lower() if stop < len(words) and not words[stop].follows_punctuation else ""
    if language == "en" and (_DECADE.fullmatch(unit) or words[stop - 1].bare.endswith("second")):
        return None  # "the nineteen sixties", "a thirty second clip"
    sign = _ENGLISH_SIGNS.get(unit) if language == "en" and text[-1].isdigit() else None
    if value < FIRST_IN_FIGURES and value % 1 == 0 and not sign:
        return None
    if value >= GROUPED_FROM and text.isdigit():
        from babel.numbers import format_decimal

        text = format_decimal(int(text), locale=language).replace("\u202f", "\u00a0")
    return Figure(first, stop + 1, sign.format(text)) if sign else Figure(first, stop, text)
