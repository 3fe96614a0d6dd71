"""Typography: how wide text is, where a line may break, and how much a break there disturbs the reader."""

import re
from functools import lru_cache
from itertools import accumulate

from asr.text.sentences import CLAUSE_ENDS, SENTENCE_ENDS, ends_sentence, is_title_or_initials
from asr.text.words import is_within_unspaced

# What a break costs, from the best place to the worst. The costs in `cues` are on the same scale.
SENTENCE = 0.0
CLAUSE = 1.0
PHRASE = 2.0
WORD = 3.0
CHARACTER = 4.0
AWKWARD = 6.0
STRANDING = 14.0  # after "and" or "the": a cue more, or a short one, disturbs less
TEARING = 40.0  # inside a word, or after an abbreviation's dot: only where nothing else fits

_HIRAGANA = re.compile("[ぁ-ゟ]")
_KATAKANA = re.compile("[ァ-ヿ]")
_DOTTED = re.compile(r"\W*(?P<stem>\w[\w.-]{0,15})(?<!\.)\.")
_UNKNOWN_TO_THE_SEGMENTER = re.compile("Av|Mlles?|Mmes?|Mt|Srt?a")  # in some languages, or where none is known
_WORDS_TOO = re.compile("No|OK|Ok|Okay|I")  # which it takes for abbreviations

_STOPS = (*SENTENCE_ENDS, *CLAUSE_ENDS)
_QUOTES_AND_BRACKETS = "\"'’”»)]）」』》】 "
_DIALOGUE_DASH = re.compile(r"[-–—](?![-\d])")  # not a minus sign
_NEEDS_NEXT_WORD = re.compile(
    "an?|the|my|your|our|their|its|of|to|and|or|but|nor"
    "|el|las?|los|les?|una?|une|uma|os|il|gli|de[lms]?|du|di|della|al|aux?|y|e|et|ou|pero|mais"
    "|der|die|das|eine?|eine[mnrs]|und|oder|aber|het|een|и|а|но|или|в|на|с|к",
    re.IGNORECASE,
)
_LEANS_FORWARD = re.compile(
    "i|we|he|she|they|his|very|in|on|at|by|for|from|with|into|as|than|if|because|although|when|while|which|who|whose"
    "|am|is|are|was|were|has|have|had|will|would|shall|should|can|could|must",
    re.IGNORECASE,
)
_OPENS_PHRASE = re.compile(
    "and|or|but|so|because|although|if|unless|when|while|where|which|who|that|before|after|until"
    "|in|on|at|by|for|from|with|without|into|about|to"
    "|y|pero|porque|que|para|con|et|mais|qui|pour|avec|dans|und|oder|aber|mit|für|che|и",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def display_width(text: str) -> int:
    """Return columns on a screen: two for a Chinese, Japanese or Korean character, none for a combining mark."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth  # its tables are slow to load

    return wcswidth(text)


def opens_with_dash(line: str) -> bool:
    """Whether a line is marked as one speaker's part of a dialogue."""
    return bool(_DIALOGUE_DASH.match(line))


def word_starts(text: str) -> set[int]:
    """Return where words begin, by ICU's dictionaries of Chinese, Japanese, Thai, Lao, Khmer and Burmese."""
    from icu4py.breakers import WordBreaker

    return set(accumulate(map(len, WordBreaker(text, "und")), initial=0))


def break_cost(before: str, after: str, spaced: bool, language: str | None = None) -> float:
    if spaced and _is_abbreviation(before, after, language):
        return TEARING
    if ends_sentence(before, after):
        return SENTENCE
    if before.rstrip(_QUOTES_AND_BRACKETS).endswith(_STOPS):
        return CLAUSE
    if not spaced:
        return _cost_between_characters(before[-1], after[0])
    if is_within_unspaced(before, after):  # these scripts use a space as others use a comma
        return CLAUSE
    if _NEEDS_NEXT_WORD.fullmatch(before):
        return STRANDING
    if _LEANS_FORWARD.fullmatch(before):
        return AWKWARD
    return PHRASE if _OPENS_PHRASE.fullmatch(after) else WORD


def _is_abbreviation(word: str, following: str, language: str | None) -> bool:
    """Whether the word's dot ends no sentence, as in "z. B.", "29. Juli" or "Sra. García"."""
    if not (dotted := _DOTTED.fullmatch(word)):
        return False
    if _WORDS_TOO.fullmatch(dotted["stem"]):
        return following[0].isdigit()
    if is_title_or_initials(word) or _UNKNOWN_TO_THE_SEGMENTER.fullmatch(dotted["stem"]):
        return True
    from sentencex import segment

    return len(segment(language or "en", f"x {word} {following[0].upper()}{following[1:]}")) == 1


def _cost_between_characters(before: str, after: str) -> float:
    """Weigh a break between two words. In Japanese and Chinese, particles end a phrase."""
    if before == "を":
        return PHRASE
    if _HIRAGANA.match(after) and before not in "はがにでともへの":  # the dictionary parts even a verb's ending
        return TEARING / 2
    if _HIRAGANA.match(after) or (_KATAKANA.match(before) and _KATAKANA.match(after)):
        return AWKWARD
    if before in "はがにでともへ":
        return PHRASE
    if before.isdigit() or after in "的了着著们們吗嗎呢吧":
        return AWKWARD
    return WORD if _HIRAGANA.match(before) or before in "的了吗嗎呢吧་" else CHARACTER
