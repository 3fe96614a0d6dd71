"""Words: where they part, also in scripts without spaces, what of them is spoken, and how they are compared."""

import re
import unicodedata
from collections.abc import Iterator

from asr.text.sentences import CLAUSE_ENDS, SENTENCE_ENDS

_UNSPACED_LETTERS = (
    "\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Myanmar, Khmer
    "\u3040-\u30ff"  # kana
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
UNSPACED_LETTER = re.compile(f"[{_UNSPACED_LETTERS}]")
UNSPACED = re.compile(f"[{_UNSPACED_LETTERS}\u3000-\u303f\uff00-\uff9f]")  # with their wide punctuation and forms

_NEVER_FIRST = frozenset(
    [*SENTENCE_ENDS, *CLAUSE_ENDS, *'"%％・ー々〜～', *"ぁぃぅぇぉっゃゅょァィゥェォッャュョ", *"ะาำๆฯະາຳ་"]
)
_NEVER_LAST = frozenset("¿¡$£€¥￥เแโใไເແໂໃໄ\u17d2\u1039")  # with letters that belong to the next consonant
_SPOKEN_SIGNS = "%&+=@°"
_SPACED_RUN = re.compile(r"(\s*)(\S+)")


def split_text(text: str) -> Iterator[str]:
    """Yield each word with its leading space, and each character of a script that has no spaces."""
    for space, run in _SPACED_RUN.findall(text.rstrip()):
        first, *rest = split_unspaced(run)
        yield space + first
        yield from rest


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


def is_unspaced(before: str, after: str) -> bool:
    """Whether two texts meet in a script that puts no spaces between its words."""
    return bool(UNSPACED.match(before[-1]) or UNSPACED.match(after[0]))


def is_within_unspaced(before: str, after: str) -> bool:
    """Whether both sides are in such a script."""
    return bool(UNSPACED.match(before[-1]) and UNSPACED.match(after[0]))


def has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))


def letters_of(text: str) -> str:
    """Return what identifies a text, whatever its capitals, spaces and punctuation."""
    return "".join(filter(str.isalnum, text)).casefold()


def capitalised(word: str) -> str:
    """Return the word as it opens a sentence. One that has capitals of its own, such as iPhone, stays."""
    first = spoken_part(word).start
    return word[:first] + word[first].upper() + word[first + 1 :] if word.islower() else word


def is_figure(character: str) -> bool:
    """Whether it is a digit or a sign, which is spoken as words that the text does not spell."""
    return character in _SPOKEN_SIGNS or unicodedata.category(character) in ("Nd", "Nl", "No", "Sc")


def is_spoken(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM" or is_figure(character)


def spoken_part(word: str) -> slice:
    """Return where the word is without the punctuation around it."""
    places = [index for index, character in enumerate(word) if is_spoken(character)]
    return slice(places[0], places[-1] + 1) if places else slice(0, len(word))
