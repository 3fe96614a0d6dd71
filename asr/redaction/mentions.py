"""Finding a phrase wherever it is written, whatever its capitals, accents, spaces and punctuation."""

import functools
import unicodedata
from collections.abc import Iterator

from asr.text.words import is_unspaced


class Mentions:
    def __init__(self, text: str) -> None:
        self._text = text
        self._letters = "".join(map(_plain, text))
        self._places = [place for place, character in enumerate(text) for _ in _plain(character)]

    def of(self, phrase: str) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each mention that is made of whole words. It may be a plural."""
        letters, found = "".join(map(_plain, phrase)), -1
        while letters and (found := self._letters.find(letters, found + 1)) >= 0:
            start, stop = self._places[found], self._places[found + len(letters) - 1] + 1
            while stop < len(self._text) and unicodedata.category(self._text[stop]).startswith("M"):
                stop += 1
            stop += len(letters) > 3 and self._text[stop : stop + 1] == "s"  # but "Al" is not in "als"
            if self._is_border(start) and self._is_border(stop):
                yield start, stop

    def _is_border(self, place: int) -> bool:
        before, after = self._text[place - 1 : place], self._text[place : place + 1]
        return not (before.isalnum() and after.isalnum()) or is_unspaced(before, after)


@functools.lru_cache(maxsize=2**14)
def _plain(character: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", character))).casefold()
