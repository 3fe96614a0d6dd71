"""A recording's hotwords: compiled for the search, and written as they were given."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

from asr.contract.family import Family
from asr.pipeline.words import TokenWord
from asr.sampling.hotwords import WORD_BYTES, Hotwords, TokenIndex, lower, writings

CACHED_LISTS = 8  # live audio brings the same list many times a second
ORDINARY_LETTERS = 4

_SENTENCE_START = re.compile(r"(^|[.!?…])\W*$")
_token_indices: WeakKeyDictionary[Family, TokenIndex] = WeakKeyDictionary()


class Spelling:
    """Gives each phrase in a text the case and the accents that it has in the list."""

    def __init__(self, phrases: Sequence[str], index: TokenIndex) -> None:
        self._given: dict[str, list[str]] = {}
        for phrase in phrases:
            for writing in {*map(lower, writings(phrase))}:
                # "Will" or "US" is also an ordinary word, and only the model can tell which of the two was said.
                if len(writing) > ORDINARY_LETTERS or f" {writing}".encode() not in index.tokens:
                    self._given.setdefault(writing, []).append(phrase)
        self._longest = max(map(len, self._given), default=0)

    def respell(self, words: Sequence[TokenWord]) -> None:
        """Change the words of one segment in place. Each stays as long as it was."""
        text = "".join(word.text for word in words)
        for start, stop in list(self._phrases_in(lower(text))):
            written, given = text[start:stop], self._given[lower(text[start:stop])]
            spelled = written if written in given else given[0]
            if spelled.islower() and written[0].isupper() and _SENTENCE_START.search(text, 0, start):
                spelled = written[0] + spelled[1:]
            text = text[:start] + spelled + text[stop:]
        for word in words:
            word.text, text = text[: len(word.text)], text[len(word.text) :]

    def _phrases_in(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each phrase, the longest where there is a choice."""
        in_word = [False, *(character.encode()[0] in WORD_BYTES for character in text), False]
        edges = [place for place, sides in enumerate(pairwise(in_word)) if not all(sides)]
        done = 0
        for first, start in enumerate(edges):
            stops = [stop for stop in edges[first + 1 : first + 1 + self._longest] if text[start:stop] in self._given]
            if stops and start >= done:
                yield start, (done := stops[-1])


class HotwordList(NamedTuple):
    search: Hotwords | None  # none at a weight of 0
    spelling: Spelling


def compile_hotwords(model: Family, phrases: tuple[str, ...], weight: float) -> HotwordList:
    if model not in _token_indices:
        _token_indices[model] = TokenIndex([model.token_bytes(token) for token in range(model.decoder.vocab_size)])
    return _compile(_token_indices[model], phrases, weight * model.thresholds.hotword_nats)


@functools.lru_cache(CACHED_LISTS)
def _compile(index: TokenIndex, phrases: tuple[str, ...], full_bonus: float) -> HotwordList:
    tidy = [" ".join(unicodedata.normalize("NFC", phrase).split()) for phrase in phrases]
    return HotwordList(Hotwords(tidy, index, full_bonus) if full_bonus else None, Spelling(tidy, index))
