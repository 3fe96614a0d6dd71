"""Grouping tokens into words."""

import codecs
import io
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from asr.pipeline.attempt import Attempt
from asr.text.chinese import converter
from asr.text.words import UNSPACED_LETTER

_OPENING = ("Ps", "Pi")


class Token(NamedTuple):
    position: int  # in its hypothesis
    id: int
    utf8: bytes
    logprob: float


@dataclass
class TokenWord:
    """A word with its punctuation. `spoken` leaves out the tokens of the punctuation, which takes no time to say."""

    text: str = ""
    tokens: list[Token] = field(default_factory=list)
    spoken: list[Token] = field(default_factory=list)
    times: tuple[float, float] | None = None  # on the recording's clock, once it has been aligned
    is_unsure: bool = False


def merged(words: Sequence[TokenWord]) -> TokenWord:
    first, last = words[0].times, words[-1].times
    return TokenWord(
        "".join(word.text for word in words),
        [token for word in words for token in word.tokens],
        [token for word in words for token in word.spoken],
        (first[0], last[1]) if first and last else None,
        any(word.is_unsure for word in words),
    )


def respelled(word: TokenWord, text: str) -> TokenWord:
    """Return the word with another text. Its tokens share out the new bytes, so that they still spell it."""
    if text == word.text:
        return word
    spelled = io.BytesIO(text.encode())
    lengths = [*(len(token.utf8) for token in word.tokens[:-1]), -1]
    changed = {token: token._replace(utf8=spelled.read(size)) for token, size in zip(word.tokens, lengths, strict=True)}
    return replace(word, text=text, tokens=[*changed.values()], spoken=[changed[token] for token in word.spoken])


def group_words(attempt: Attempt, first: int, stop: int) -> list[TokenWord]:
    """Return the words of tokens `first` to `stop`. A character may be split over tokens; a broken one is left out."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    words, piece = [TokenWord()], TokenWord()
    token_bytes, hypothesis = attempt.token_bytes, attempt.hypothesis
    for index in (index for index in range(first, stop) if token_bytes[index]):
        piece.text += decoder.decode(token_bytes[index])
        piece.tokens.append(Token(index, hypothesis.tokens[index], token_bytes[index], hypothesis.logprobs[index]))
        if decoder.getstate()[0]:  # inside a character
            continue
        is_spoken = any(unicodedata.category(character)[0] in "LMNS" for character in piece.text)
        if words[-1].spoken and _begins_word(words[-1].text, piece.text, is_spoken):
            words.append(TokenWord())
        words[-1].text += piece.text
        words[-1].tokens += piece.tokens
        words[-1].spoken += piece.tokens if is_spoken else []
        piece = TokenWord()
    if not words[-1].spoken:  # punctuation with no word to come
        last = words.pop()
        if words:
            words[-1].text += last.text.rstrip()
            words[-1].tokens += last.tokens
    return words


def _begins_word(before: str, text: str, is_spoken: bool) -> bool:
    if not text or text.strip() in ("?", "!", ":", ";", "»", "%"):  # French puts a space before these
        return False
    if text[0].isspace() or unicodedata.category(text[0]) in _OPENING:
        return True
    return is_spoken and bool(UNSPACED_LETTER.match(text) or UNSPACED_LETTER.search(before))


def convert_script(words: list[TokenWord], script: str) -> None:
    """Rewrite Chinese in one script. The words are converted together, since the choice can depend on neighbours."""
    convert = converter(script).convert
    text = "".join(word.text for word in words)
    converted = convert(text)
    texts = iter(converted)
    for index, word in enumerate(words):
        is_as_long = len(converted) == len(text)
        words[index] = respelled(word, "".join(islice(texts, len(word.text))) if is_as_long else convert(word.text))
