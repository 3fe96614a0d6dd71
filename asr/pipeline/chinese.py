"""Keeping Chinese in one script: simplified (Hans) or traditional (Hant)."""

import functools
import io
from typing import Any

from asr.pipeline.words import TokenWord

CHINESE = ("zh", "yue")
_CONVERSIONS = {"Hans": "t2s", "Hant": "s2t"}


def script_of(text: str) -> str | None:
    """Return the script that fewer of the text's characters would have to be converted to, if either."""
    if text.isascii():
        return None
    changes = {script: sum(map(str.__ne__, text, converter(script).convert(text))) for script in _CONVERSIONS}
    return None if changes["Hans"] == changes["Hant"] else min(changes, key=changes.__getitem__)


def convert_script(words: list[TokenWord], script: str) -> None:
    """Rewrite Chinese in one script. The words are converted together, since the choice can depend on neighbours."""
    convert = converter(script).convert
    text = "".join(word.text for word in words)
    converted = convert(text)
    for word in words:
        if len(converted) == len(text):
            length = len(word.text)
            word.text, converted, text = converted[:length], converted[length:], text[length:]
        else:
            word.text = convert(word.text)
        _respell_tokens(word)


def _respell_tokens(word: TokenWord) -> None:
    """Give the tokens the word's bytes, so that log-probabilities still spell the text."""
    spelled = io.BytesIO(word.text.encode())
    if len(spelled.getvalue()) == sum(len(token.utf8) for token in word.tokens):
        changed = {token: token._replace(utf8=spelled.read(len(token.utf8))) for token in word.tokens}
        word.tokens, word.spoken = [*changed.values()], [changed[token] for token in word.spoken]


@functools.cache
def converter(script: str) -> Any:
    """Return OpenCC's converter into Hans or Hant."""
    import opencc

    return opencc.OpenCC(_CONVERSIONS[script])
