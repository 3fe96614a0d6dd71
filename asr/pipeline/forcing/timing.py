"""What both ways of forcing share."""

import unicodedata
from typing import NamedTuple

_SPOKEN_SIGNS = "%&+=@°"


class Timing(NamedTuple):
    """A word's seconds within its window, and how likely the model finds it there."""

    start: float
    end: float
    probability: float


def is_figure(character: str) -> bool:
    """Whether it is a digit or a sign, which is spoken as words that the text does not spell."""
    return character in _SPOKEN_SIGNS or unicodedata.category(character) in ("Nd", "Nl", "No", "Sc")


def is_spoken(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM" or is_figure(character)


def spoken_part(word: str) -> slice:
    """Return where the word is without the punctuation around it."""
    places = [index for index, character in enumerate(word) if is_spoken(character)]
    return slice(places[0], places[-1] + 1) if places else slice(0, len(word))
