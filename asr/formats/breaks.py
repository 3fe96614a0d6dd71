"""Typography: how wide text is, where a line may break, and how much a break there disturbs the reader."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

# What a break costs, from the best place to the worst. The costs in `cues` are on the same scale.
SENTENCE = 0.0
CLAUSE = 1.0
PHRASE = 2.0
WORD = 3.0
CHARACTER = 4.0
AWKWARD = 6.0
STRANDING = 14.0  # after "and" or "the": a cue more, or a short one, disturbs less

UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Myanmar, Khmer
    "\u3000-\u30ff\uff00-\uff9f"  # kana, wide punctuation
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"  # Han
)
_HIRAGANA = re.compile("[ぁ-ゟ]")
_KATAKANA = re.compile("[ァ-ヿ]")

_SENTENCE_ENDS = tuple(".!?…。．！？؟۔।॥።។။།")
_CLAUSE_ENDS = tuple(",;:–—、，；：،؛၊")
_QUOTES_AND_BRACKETS = "\"'’”»)]）」』》】 "
_NEVER_FIRST = frozenset(
    [*_SENTENCE_ENDS, *_CLAUSE_ENDS, *'"%％・ー々〜～', *"ぁぃぅぇぉっゃゅょァィゥェォッャュョ", *"ะาำๆฯະາຳ་"]
)
_NEVER_LAST = frozenset("¿¡$£€¥￥เแโใไເແໂໃໄ\u17d2\u1039")  # with letters that belong to the next consonant

_DIALOGUE_DASH = re.compile(r"[-–—](?![-\d])")  # not a minus sign
_TITLE_OR_INITIALS = re.compile(r"(?:Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e|(?:[A-Z]\.)*[A-HJ-Z])\.")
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


def is_unspaced(before: str, after: str) -> bool:
    """Whether two texts meet in a script that puts no spaces between its words."""
    return bool(UNSPACED.match(before[-1]) or UNSPACED.match(after[0]))


def is_within_unspaced(before: str, after: str) -> bool:
    """Whether both sides are in such a script."""
    return bool(UNSPACED.match(before[-1]) and UNSPACED.match(after[0]))


def has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))


def opens_with_dash(line: str) -> bool:
    """Whether a line is marked as one speaker's part of a dialogue."""
    return bool(_DIALOGUE_DASH.match(line))


def split_unspaced(run: str) -> Iterator[str]:
    """Cut text without spaces into characters where its script allows. Other words stay whole."""
    start = 0
    for index in range(1, len(run)):
        if is_unspaced(run[index - 1], run[index]) and unicodedata.category(run[index]) not in ("Mn", "Mc", "Me", "Cf"):
            yield run[start:index]
            start = index
    yield run[start:]


def is_inseparable(before: str, after: str, spaced: bool) -> bool:
    """Whether a break would start a line with closing punctuation, or end one with opening punctuation."""
    closes = after[0] in _NEVER_FIRST or unicodedata.category(after[0]) in ("Pe", "Pf")
    opens = before[-1] in _NEVER_LAST or unicodedata.category(before[-1]) in ("Ps", "Pi")
    if spaced:  # only a mark that stands alone, as French sets them, needs its neighbour
        return (closes and not has_letters(after)) or (opens and not has_letters(before))
    return closes or opens


def break_cost(before: str, after: str, spaced: bool) -> float:
    ending = before.rstrip(_QUOTES_AND_BRACKETS)
    if _TITLE_OR_INITIALS.fullmatch(before):
        return AWKWARD
    if ending.endswith(_SENTENCE_ENDS):
        return CLAUSE if after[0].islower() else SENTENCE
    if ending.endswith(_CLAUSE_ENDS):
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


def _cost_between_characters(before: str, after: str) -> float:
    """Guess at word borders without a dictionary: in Japanese and Chinese, particles end a phrase."""
    if before == "を":
        return PHRASE
    if _HIRAGANA.match(after) or (_KATAKANA.match(before) and _KATAKANA.match(after)):
        return AWKWARD
    if before in "はがにでともへ":
        return PHRASE
    if before.isdigit() or after in "的了着著们們吗嗎呢吧":
        return AWKWARD
    return WORD if _HIRAGANA.match(before) or before in "的了吗嗎呢吧་" else CHARACTER
