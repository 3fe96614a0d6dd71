"""A text as the letters that are said, so that its length means about the same time in every script."""

import functools
import unicodedata

from asr.text.chinese import converter
from asr.text.words import is_figure, is_spoken

# A character is repeated by about how many Latin letters take as long to say.
FIGURE_LETTERS = 4
HAN_LETTERS = 3
KANA_LETTERS = 2


def spoken_letters(text: str) -> str:
    """Return what is left of a text without its punctuation, its case, its accents and the choice of Chinese script."""
    return "".join(map(_letters, text))


@functools.lru_cache(maxsize=2**14)
def _letters(character: str) -> str:
    if not is_spoken(character):
        return ""
    if is_figure(character):
        return str(unicodedata.digit(character, character)) * FIGURE_LETTERS  # type: ignore[arg-type]
    name = unicodedata.name(character, "")
    if name.startswith("CJK"):
        return converter("Hans").convert(character) * HAN_LETTERS
    plain = "".join(part for part in unicodedata.normalize("NFKD", character) if not unicodedata.combining(part))
    return plain.casefold() * (KANA_LETTERS if name.startswith(("HIRAGANA", "KATAKANA")) else 1)
