"""Grouping tokens into words."""

import codecs
import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

# Scripts written without spaces: Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han. There, each token is a word.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
_OPENING = ("Ps", "Pi")
_CONVERSIONS = {"Hans": "t2s", "Hant": "s2t"}


@dataclass
class Spelt:
    """A word with its punctuation. `spoken` leaves out the tokens of the punctuation, which takes no time to say."""

    text: str = ""
    tokens: list[int] = field(default_factory=list)  # indices into the hypothesis
    spoken: list[int] = field(default_factory=list)


def is_unspaced(text: str) -> bool:
    return _UNSPACED.match(text) is not None


def spell_words(spellings: Sequence[bytes], first: int, stop: int) -> list[Spelt]:
    """The words of tokens `first` to `stop`. A character may be split over tokens; a broken one is left out."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    words, piece = [Spelt()], Spelt()
    for index in (index for index in range(first, stop) if spellings[index]):
        piece.text += decoder.decode(spellings[index])
        piece.tokens.append(index)
        if decoder.getstate()[0]:  # inside a character
            continue
        is_spoken = any(unicodedata.category(character)[0] in "LMNS" for character in piece.text)
        if words[-1].spoken and _begins_word(words[-1].text, piece.text, is_spoken):
            words.append(Spelt())
        words[-1].text += piece.text
        words[-1].tokens += piece.tokens
        words[-1].spoken += piece.tokens if is_spoken else []
        piece = Spelt()
    if not words[-1].spoken:  # punctuation with no word to come
        last = words.pop()
        if words:
            words[-1].text += last.text.rstrip()
    return words


def _begins_word(before: str, text: str, is_spoken: bool) -> bool:
    if not text or text.strip() in ("?", "!", ":", ";", "»", "%"):  # French puts a space before these
        return False
    if text[0].isspace() or unicodedata.category(text[0]) in _OPENING:
        return True
    return is_spoken and (is_unspaced(text) or _UNSPACED.search(before) is not None)


def convert_script(words: list[Spelt], script: str) -> None:
    """Rewrite Chinese in one script. The words are converted together, since the choice can depend on neighbours."""
    convert = _converter(script).convert
    text = "".join(word.text for word in words)
    converted = convert(text)
    for word in words:
        if len(converted) == len(text):
            word.text, converted, text = (
                converted[: len(word.text)],
                converted[len(word.text) :],
                text[len(word.text) :],
            )
        else:
            word.text = convert(word.text)


@functools.cache
def _converter(script: str) -> Any:
    import opencc

    return opencc.OpenCC(_CONVERSIONS[script])
