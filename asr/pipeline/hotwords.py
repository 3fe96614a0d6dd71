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


class Vocabulary:
    """A model's tokens, and which words they show to be ordinary."""

    def __init__(self, token_bytes: Sequence[bytes]) -> None:
        self.index = TokenIndex(token_bytes)
        pieces = (piece.decode(errors="replace") for piece in token_bytes)
        # A token such as " Kubernetes" shows only a name. Some models have all of their tokens in capitals.
        self.ordinary_words = {lower(piece[1:]) for piece in pieces if piece.startswith(" ") and not piece.istitle()}


_vocabularies: WeakKeyDictionary[Family, Vocabulary] = WeakKeyDictionary()


class Spelling:
    """Gives each phrase in a text the case and the accents that it has in the list."""

    def __init__(self, phrases: Sequence[str], vocabulary: Vocabulary) -> None:
        self._ordinary_words = vocabulary.ordinary_words
        self._given: dict[str, list[str]] = {}
        for phrase in phrases:
            for writing in {*map(lower, writings(phrase))}:
                # "Will" or "US" is also an ordinary word, and only the model can tell which of the two was said.
                if len(writing) > ORDINARY_LETTERS or writing not in self._ordinary_words:
                    self._given.setdefault(writing, []).append(phrase)
        self._longest = max(map(len, self._given), default=0)

    def respell(self, words: Sequence[TokenWord]) -> None:
        """Change the words of one segment in place. Each stays as long as it was."""
        text = "".join(word.text for word in words)
        for start, stop in list(self._phrases_in(lower(text))):
            written, given = text[start:stop], self._given[lower(text[start:stop])]
            spelled = written if written in given else given[0]
            starts_sentence = bool(_SENTENCE_START.search(text, 0, start))
            if self._may_be_another_word(written, spelled, starts_sentence):
                continue
            if spelled.islower() and written[0].isupper() and starts_sentence:
                spelled = written[0] + spelled[1:]
            text = text[:start] + spelled + text[stop:]
        for word in words:
            word.text, text = text[: len(word.text)], text[len(word.text) :]

    def _may_be_another_word(self, written: str, spelled: str, starts_sentence: bool) -> bool:
        """Whether a word only looks like the phrase, as "waters" does like "Waters", or "cote" like "Côté"."""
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
            stops = [stop for stop in edges[first + 1 : first + 1 + self._longest] if text[start:stop] in self._given]
            if stops and start >= done:
                yield start, (done := stops[-1])


class HotwordList(NamedTuple):
    search: Hotwords | None  # none at a weight of 0
    spelling: Spelling


def compile_hotwords(model: Family, phrases: tuple[str, ...], weight: float) -> HotwordList:
    if model not in _vocabularies:
        _vocabularies[model] = Vocabulary([model.token_bytes(token) for token in range(model.decoder.vocab_size)])
    return _compile(_vocabularies[model], phrases, weight * model.thresholds.hotword_nats)


@functools.lru_cache(CACHED_LISTS)
def _compile(vocabulary: Vocabulary, phrases: tuple[str, ...], full_bonus: float) -> HotwordList:
    tidy = [" ".join(unicodedata.normalize("NFC", phrase).split()) for phrase in phrases]
    search = Hotwords(tidy, vocabulary.index, full_bonus) if full_bonus else None
    return HotwordList(search, Spelling(tidy, vocabulary))
