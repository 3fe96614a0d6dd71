"""How long a text takes to say, in any script, and how much speech a model has the tokens for."""

import functools
import math
import unicodedata
from collections.abc import Callable

from asr.contract.family import DecoderFamily, Family, Instruction

# The share of an English token's time that one character takes. Other letters, and their marks, are as in English.
_BY_SCRIPT = {"CJK": 0.85, "HANGUL": 0.65, "HIRAGANA": 0.45, "KATAKANA": 0.45, "ARABIC": 0.36, "HEBREW": 0.36}
_LETTER = 0.29
_DIGIT = 1.0
FAST_TOKENS_PER_SECOND = 4.5  # of English
SHORTEST_WINDOW_SECONDS = 5.0


def english_tokens(text: str) -> float:
    """Return how many tokens of English take as long to say as this text."""
    return sum(map(_english_tokens_of, text))


@functools.lru_cache(maxsize=2**14)
def _english_tokens_of(character: str) -> float:
    kind = unicodedata.category(character)[0]
    if kind in "LM":
        return _BY_SCRIPT.get(unicodedata.name(character, "?").split()[0], _LETTER)
    return _DIGIT if kind in "NS" else 0.0


def longest_window_seconds(model: Family, instruction: Instruction) -> float:
    """Return the longest fast speech whose text fits the model's token limit. Hindi takes Whisper a token a letter."""
    language = instruction.to_language or instruction.language
    is_known = instruction.language in model.capabilities.languages
    if not (isinstance(model, DecoderFamily) and is_known and language) or language == "en":
        return math.inf
    most_tokens = model.prompt(instruction, model.encoder.rows(model.encoder.max_samples, False)).max_new_tokens
    tokens_per_second = FAST_TOKENS_PER_SECOND * _token_cost(model.tokenise, language)
    return max(SHORTEST_WINDOW_SECONDS, most_tokens / tokens_per_second)


def _token_cost(tokenise: Callable[[str], list[int]], language: str) -> float:
    """Return the tokens that the language takes for each English one."""
    text = ordinary_words(language)
    return len(tokenise(text)) / english_tokens(text) if text else 1.0


@functools.cache
def ordinary_words(language: str) -> str:
    """Return the language's names of the days and months."""
    from babel import Locale, localedata

    if not localedata.exists(language):
        return ""
    locale = Locale(language)
    return " ".join(["", *locale.days["format"]["wide"].values(), *locale.months["format"]["wide"].values()])
