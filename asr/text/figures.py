"""Numbers in figures as Whisper writes them: from ten up, and only where the words can mean nothing else."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from text_to_num import find_numbers

from asr.text.sentences import ends_sentence
from asr.text.words import spoken_part

LANGUAGES = ("da", "de", "en", "es", "fr", "it", "nl", "pt")
FIRST_IN_FIGURES = 10
GROUPED_FROM = 10_000
CENTURIES = range(13, 21)  # "twelve thirty" is more likely a time
# Alone, these are also words of their own: "pour cent", "mil gracias", "a thousand times".
_ROUND = {100, 1000, 10**6, 10**9, 10**12}
_LARGE_UNIT = re.compile(r"(m|b|tr)i(l+[ijh]?|lj)[oóõãa].*", re.IGNORECASE)  # million, miljard, bilhões
_DECADE = re.compile(r"(twen|thir|for|fif|six|seven|eigh|nine)t(ies|y['’]s)|tens|hundreds")
_PLURAL_ORDINAL = re.compile(r"\d+\D*[sˢ]")  # is a fraction: "deux centièmes" are not the 200th
_ENGLISH_SIGNS = {"percent": "{}%", "dollars": "${}"}
# Before or after these, "fifteen twenty" is a time, a price or an estimate, and no year.
_NO_YEAR_AFTER = {"at", "cost", "costs"}
_NO_YEAR_BEFORE = re.compile(
    r"(second|minute|hour|day|week|month|year|time|dollar|buck|pound|euro|cent|mile|degree)s?|percent|people|feet"
)
# They may open a number, but also mean "you are", "winds", "thieves", "be quiet" and "a".
_OTHER_MEANINGS = {"it": {"sei", "venti"}, "da": {"tyve", "ti", "en", "et"}, "de": {"ein"}}
# Here the number may end before the library thinks: "dix pour cent un jour", "at one point two men came".
_IDIOM = re.compile(r"(pour|por|per) ci?ento? .*|at one point .*")
_AND = {"and", "und", "en", "og", "et", "y", "e"}
_BETWEEN = {"between", "zwischen", "tussen", "mellem", "entre", "tra", "fra"}
_RANGE = {*_AND, "to", "or", "bis", "oder", "tot", "of", "til", "eller", "à", "ou", "a", "o"}
_POINT = {"point", "komma", "virgule", "coma", "punto", "virgola", "vírgula"}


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
    is_name: bool = False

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
    words = [
        _Word(text[part], bool(mark), is_name=text[part][:1].isupper() and not ends_sentence(earlier))
        for earlier, text, part, mark in zip([".", *texts], texts, spoken, marks, strict=False)
    ]
    for run in _runs(words, language):
        if _may_mean_something_else(run, words, language):
            continue
        if figure := _year(run, words) if language == "en" and len(run) > 1 else _number(run, words, language):
            ending = after[figure.stop - 1]
            if figure.text.startswith("$") and ending in ("'", "’") and not before[figure.first].strip():
                ending = ""  # "ten dollars' worth"
            yield figure.first, figure.stop, before[figure.first] + figure.text + ending


def may_become_one_number(text: str, following: str, language: str | None) -> bool:
    """Whether two words, of which at least one is spelled out, may yet turn into one figure as more is said."""
    if language not in LANGUAGES or spoken_part(text).stop < len(text):
        return False
    bare = [each[spoken_part(each)].lower() for each in (text, following)]
    is_spelled = [bool(find_numbers([_Word(each, False)], language, 0)) for each in bare]
    return any(is_spelled) and all(spelled or each.isdigit() for spelled, each in zip(is_spelled, bare, strict=True))


def _runs(words: Sequence[_Word], language: str) -> list[list[Figure]]:
    """Return the numbers, with those that are read together in one list."""
    masked = [_Word("unit", True) if _stays_a_word(word.bare, language) else word for word in words]
    found = [Figure(each.start, each.end, each.text, each.value) for each in find_numbers(masked, language, 0)]
    runs: list[list[Figure]] = []
    for figure in found:
        if runs and not words[figure.first].follows_punctuation and _joins(runs[-1][-1], figure, words):
            runs[-1].append(figure)
        else:
            runs.append([figure])
    return runs


def _stays_a_word(bare: str, language: str) -> bool:
    """The library would add up "two point five million" wrongly, and take "tens of thousands" for ten of them."""
    return bool(_LARGE_UNIT.fullmatch(bare)) or (language == "en" and bare.endswith("s"))


def _joins(earlier: Figure, later: Figure, words: Sequence[_Word]) -> bool:
    """Whether two are parts of one number, or of a range that may share its unit, as "five or six hundred" does."""
    match _said(words[earlier.stop : later.first]):
        case [] | ["oh" | "dollars"]:  # "five dollars fifty"
            return True
        case [word] if word in _POINT or _LARGE_UNIT.fullmatch(word):
            return True
        case [word] if word in _RANGE:
            shares_unit = any(earlier.value < unit <= later.value and not later.value % unit for unit in (100, 1000))
            return shares_unit or (word == "o" and later.value < FIRST_IN_FIGURES)  # "nineteen o five"
        case [unit, word]:
            return word in _AND and bool(_LARGE_UNIT.fullmatch(unit))
    return False


def _may_mean_something_else(run: Sequence[Figure], words: Sequence[_Word], language: str) -> bool:
    first, stop = run[0].first, run[-1].stop
    said, previous = _said(words[first:stop]), _word_before(first, words)
    return (
        any(word.is_name for word in words[first:stop])  # "Twenty One Pilots", "il Novecento"
        or said[0] in _OTHER_MEANINGS.get(language, ())
        or bool(_IDIOM.fullmatch(" ".join([previous, *said])))
        or (previous in _BETWEEN and not _AND.isdisjoint(said))  # "zwischen zwei und dreißig"
    )


def _said(words: Sequence[_Word]) -> list[str]:
    return [word.bare.lower() for word in words]


def _word_before(first: int, words: Sequence[_Word]) -> str:
    return words[first - 1].bare.lower() if first and not words[first].follows_punctuation else ""


def _word_after(stop: int, words: Sequence[_Word]) -> str:
    return words[stop].bare.lower() if stop < len(words) and not words[stop].follows_punctuation else ""


def _year(run: Sequence[Figure], words: Sequence[_Word]) -> Figure | None:
    """Read "fourteen sixty two" and "nineteen oh five". Other numbers in a row may be a time or a code, and stay."""
    century, *_, last = run
    if _word_before(century.first, words) in _NO_YEAR_AFTER or _NO_YEAR_BEFORE.fullmatch(_word_after(last.stop, words)):
        return None
    said = _said(words[century.stop : last.stop])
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
    if _PLURAL_ORDINAL.fullmatch(text):
        return None
    if language == "en" and opening in ("hundred", "thousand"):
        if _word_before(first, words) != "a":
            return None
        first -= 1
    unit, closing = _word_after(stop, words), words[stop - 1].bare
    if language == "en" and (_DECADE.fullmatch(unit) or closing.endswith(("second", "hundredth", "thousandth"))):
        return None  # "the nineteen sixties", "a thirty second clip", "one hundredth of it"
    sign = _ENGLISH_SIGNS.get(unit) if language == "en" and text[-1].isdigit() else None
    if value < FIRST_IN_FIGURES and value % 1 == 0 and not sign:
        return None
    if value >= GROUPED_FROM and text.isdigit():
        from babel.numbers import format_decimal

        text = format_decimal(int(text), locale=language).replace("\u202f", "\u00a0")
    return Figure(first, stop + 1, sign.format(text)) if sign else Figure(first, stop, text)
