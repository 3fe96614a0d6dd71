"""A recording's hotwords: compiled for the search, and written as they were given."""

import bisect
import functools
import re
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

from asr.contract.family import Family
from asr.pipeline.words import TokenWord, merged, respelled
from asr.sampling.hotwords import WORD_BYTES, Hotwords, Phrases, TokenIndex, lower
from asr.text.sentences import ends_sentence
from asr.text.words import has_letters

CACHED_LISTS = 8  # live audio brings the same list many times a second
# A list's whole blocks are compiled apart from its end, so that recordings which each add a few phrases share them.
BLOCK_PHRASES = 256
ORDINARY_LETTERS = 4
SPOKEN_SYMBOLS = {"+": "plus", "#": "sharp", "&": "and", "@": "at"}

_SYMBOL = re.compile(r"[+&@]|(?<=\w)#")

_indexes: WeakKeyDictionary[Family, TokenIndex] = WeakKeyDictionary()
_compiling = threading.Lock()  # or recordings that start together would each compile their own copy


class Part:
    """Some of a list's phrases, in the writings that a model has the tokens for."""

    def __init__(self, phrases: Sequence[str], index: TokenIndex) -> None:
        self.given: dict[str, list[str]] = {}  # by their lower-case writings
        self.unwritable: list[str] = []
        self.count = len({*phrases})
        searched = []
        for phrase in (" ".join(unicodedata.normalize("NFC", each).split()) for each in phrases):
            writings = [writing for writing in _writings(phrase, index) if not index.lacks(writing)]
            searched += writings
            if not writings:
                self.unwritable.append(phrase)
            for writing in {*map(lower, writings)}:
                # "Will" or "US" is also an ordinary word, and only the model can tell which of the two was said.
                if len(writing) > ORDINARY_LETTERS or writing not in index.ordinary_words:
                    self.given.setdefault(writing, []).append(phrase)
        self.longest = max(map(len, self.given), default=0)
        self.phrases = Phrases(searched, index)


def _writings(phrase: str, index: TokenIndex) -> Iterator[str]:
    """Yield the phrase, a name in Latin letters without its accents, and symbols that the model lacks as words."""
    yield phrase
    if not phrase.isascii() and not phrase.islower():
        bare = "".join(unicodedata.normalize("NFD", character)[0] for character in lower(phrase))
        if bare.isascii():
            yield bare
    if index.lacks("".join(_SYMBOL.findall(phrase))):
        yield " ".join(_SYMBOL.sub(lambda symbol: f" {SPOKEN_SYMBOLS[symbol[0]]} ", phrase).split())


class Spelling:
    """Gives each phrase in a text the case, the accents and the symbols that it has in the list."""

    def __init__(self, parts: Sequence[Part], index: TokenIndex) -> None:
        self._parts = parts
        self._ordinary_words = index.ordinary_words
        self._longest = max(part.longest for part in parts)

    def respell(self, words: list[TokenWord]) -> None:
        """Change the words of one segment in place. Those that a symbol joins become one."""
        text = "".join(word.text for word in words)
        for start, stop in reversed(list(self._phrases_in(lower(text)))):
            written, given = text[start:stop], self._given(lower(text[start:stop]))
            spelled = written if written in given else given[0]
            starts_sentence = not has_letters(text[:start]) or ends_sentence(text[:start])
            if self._may_be_another_word(written, spelled, starts_sentence):
                continue
            if spelled.islower() and written[0].isupper() and starts_sentence:
                spelled = written[0] + spelled[1:]
            _replace(words, start, stop, spelled)

    def _given(self, writing: str) -> list[str]:
        return [phrase for part in self._parts for phrase in part.given.get(writing, ())]

    def _may_be_another_word(self, written: str, spelled: str, starts_sentence: bool) -> bool:
        """Whether a word only looks like the phrase, as "waters" does like "Waters", or "cote" like "Côté"."""
        if len(written) != len(spelled):  # "a plus" is not "A+"
            return written.islower() and not spelled.islower()
        if " " in spelled or any(map(str.isupper, spelled[1:])):
            return False
        is_ordinary = lower(written) in self._ordinary_words
        if written.islower():
            return is_ordinary or (written.isalpha() and lower(written) != lower(spelled))
        return is_ordinary and starts_sentence  # there, a capital is no sign of a name

    def _phrases_in(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each phrase, the longest where there is a choice."""
        in_word = [False, *(character.encode()[0] in WORD_BYTES for character in text), False]
        edges = [place for place, sides in enumerate(pairwise(in_word)) if not all(sides)]
        done = 0
        for first, start in enumerate(edges):
            stops = [stop for stop in edges[first + 1 : first + 1 + self._longest] if self._given(text[start:stop])]
            if stops and start >= done:
                yield start, (done := stops[-1])


def _replace(words: list[TokenWord], start: int, stop: int, spelled: str) -> None:
    """Write `spelled` over these characters of the words' text."""
    edges = [0, *accumulate(len(word.text) for word in words)]
    first, last = bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop) - 1
    covered = words[first : last + 1]
    text = "".join(word.text for word in covered)
    text = text[: start - edges[first]] + spelled + text[stop - edges[first] :]
    if len(spelled) == stop - start:
        for word in covered:
            word.text, text = text[: len(word.text)], text[len(word.text) :]
    else:
        words[first : last + 1] = [respelled(merged(covered), text)]


class HotwordList(NamedTuple):
    search: Hotwords | None  # none at a weight of 0
    spelling: Spelling
    unwritable: list[str]  # the phrases with a character that the model lacks


def compile_hotwords(model: Family, phrases: tuple[str, ...], weight: float) -> HotwordList:
    with _compiling:
        if model not in _indexes:
            _indexes[model] = TokenIndex([model.token_bytes(token) for token in range(model.decoder.vocab_size)])
        return _compile(_indexes[model], phrases, weight * model.thresholds.hotword_nats)


@functools.lru_cache(CACHED_LISTS)
def _compile(index: TokenIndex, phrases: tuple[str, ...], full_bonus: float) -> HotwordList:
    shared = len(phrases) - len(phrases) % BLOCK_PHRASES
    parts = [_compile_part(each, index) for each in (phrases[:shared], phrases[shared:]) if each]
    count = sum(part.count for part in parts)
    search = Hotwords([part.phrases for part in parts], count, index, full_bonus) if full_bonus else None
    return HotwordList(search, Spelling(parts, index), [phrase for part in parts for phrase in part.unwritable])


@functools.lru_cache(CACHED_LISTS)
def _compile_part(phrases: tuple[str, ...], index: TokenIndex) -> Part:
    return Part(phrases, index)
