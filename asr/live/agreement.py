"""Which words of a new decode are already final, and which become so. Each word is a `Segment` of its own here."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asr.core.results import Segment
from asr.text.figures import may_become_one_number
from asr.text.sentences import ends_sentence
from asr.text.words import letters_of

# How much audio must follow a word for it to become final.
SURE_SECONDS = 0.8  # if two decodes agree on it, and the model is sure
DOUBTFUL_SECONDS = 1.6  # if they agree
LATEST_SECONDS = 2.0  # even if they do not
SURE_PROBABILITY = 0.8
MOST_NUMBER_WORDS = 4  # that wait for the rest of their number. A longer row is a string of digits

COMPARED_LETTERS = 24
LETTERS_PER_SECOND = 8.0  # what a misfit in time counts for
EXACT_LETTERS_PER_SECOND = 0.5  # the same, where the text fits exactly
TELLING_LETTERS = 5
GUESSED_TIME_WEIGHT = 0.05  # a digit's time within its number only breaks ties
_LATER_DIGIT = re.compile(r"(?<=\d)[-,.]?(\d)")


class _Cut(NamedTuple):
    word: int
    character: int  # within that word
    letters: int  # before it, in all the words
    misfit_seconds: float


def unheard(words: Sequence[Segment], finals: Sequence[Segment]) -> list[Segment]:
    """Return the words that come after the final ones, which the same audio holds, though perhaps spelt otherwise."""
    if not (finals and words):
        return list(words)
    ending = letters_of("".join(word.text for word in finals))[-COMPARED_LETTERS:]
    edits = _edits_to_end_at(ending, letters_of("".join(word.text for word in words)))
    edits = edits.clip(max=(len(ending) + 1) // 2)  # any less of a resemblance is chance

    def cost(cut: _Cut) -> float:
        """Text alone cannot place a repeated word, and times alone are too rough."""
        is_exact = len(ending) >= TELLING_LETTERS and not edits[cut.letters]
        return edits[cut.letters] + (EXACT_LETTERS_PER_SECOND if is_exact else LETTERS_PER_SECOND) * cut.misfit_seconds

    cut = min(_cuts(words, finals[-1].end), key=cost)
    rest = list(words[cut.word :])
    if cut.character:
        rest[0] = _from_character(rest[0], cut.character)
    elif rest and cut.word and ends_sentence(finals[-1].text) and not ends_sentence(words[cut.word - 1].text):
        rest[0] = _capitalised(rest[0])
    return rest


def _cuts(words: Sequence[Segment], seconds: float) -> Iterator[_Cut]:
    """Yield where the final words may end: between words, and within a number, which can gather digits as it grows."""
    letters, late_seconds = 0, 0.0
    for index, word in enumerate(words):
        middle = (word.start + word.end) / 2
        tie_break = GUESSED_TIME_WEIGHT * max(0, seconds - word.start)
        yield _Cut(index, 0, letters, late_seconds + max(0, seconds - middle) + tie_break)
        for digit in _LATER_DIGIT.finditer(word.text):
            guess = _time_at(word, digit.start(1))
            misfit = max(0, word.start - seconds, seconds - word.end) + GUESSED_TIME_WEIGHT * abs(guess - seconds)
            yield _Cut(index, digit.start(1), letters + len(letters_of(word.text[: digit.start(1)])), misfit)
        letters, late_seconds = letters + len(letters_of(word.text)), max(0, middle - seconds)
    yield _Cut(len(words), 0, letters, late_seconds)


def count_final(words: Sequence[Segment], earlier_words: Sequence[Segment], audio_end: float) -> int:
    """Return how many of `words` are final. A number waits to be whole: "nineteen eight" may turn into "1987"."""
    count = settled = _count_settled(words, earlier_words, audio_end)
    while count and may_become_one_number(words[count - 1].text, words[count].text, words[count].language):
        count -= 1
    return count if settled - count <= MOST_NUMBER_WORDS else settled


def _count_settled(words: Sequence[Segment], earlier_words: Sequence[Segment], audio_end: float) -> int:
    """Return how many have stopped changing. The last never has, since what follows decides its punctuation."""
    for index, word in enumerate(words[:-1]):
        is_agreed = any(
            other.text == word.text and other.start <= word.end and word.start <= other.end for other in earlier_words
        )
        is_sure = word.confidence >= SURE_PROBABILITY
        wait_seconds = (SURE_SECONDS if is_sure else DOUBTFUL_SECONDS) if is_agreed else LATEST_SECONDS
        if audio_end - word.end < wait_seconds:
            return index
    return max(0, len(words) - 1)


def _edits_to_end_at(pattern: str, text: str) -> np.ndarray:
    """[len(text) + 1]: the fewest edits that make `pattern` of a stretch of `text` that ends at each position."""
    codes, positions = np.array([ord(letter) for letter in text], int), np.arange(len(text) + 1)
    edits = np.zeros(len(text) + 1, int)
    for row, letter in enumerate(pattern, 1):
        entries = np.append(row, np.minimum(edits[:-1] + (codes != ord(letter)), edits[1:] + 1))
        edits = positions + np.minimum.accumulate(entries - positions)
    return edits


def _time_at(word: Segment, character: int) -> float:
    return word.start + (word.end - word.start) * len(letters_of(word.text[:character])) / len(letters_of(word.text))


def _from_character(word: Segment, character: int) -> Segment:
    """Return the end of a number as a word of its own. Its tokens do not divide there, so it counts as one."""
    text, start = f" {word.text[character:]}", round(_time_at(word, character), 3)
    words = tuple(replace(each, word=text, start=start) for each in word.words)
    token = text.encode(), sum(logprob for _, logprob in word.token_logprobs)
    return replace(word, text=text, start=start, words=words, token_logprobs=(token,))


def _capitalised(word: Segment) -> Segment:
    bare = word.text.lstrip()
    text = word.text.removesuffix(bare) + bare[:1].upper() + bare[1:]
    return replace(word, text=text, words=tuple(replace(each, word=text) for each in word.words))
