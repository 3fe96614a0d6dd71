"""Which words of a new decode are already final, and which become so. Each word is a `Segment` of its own here."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asr.core.results import Segment

# How much audio must follow a word for it to become final.
SURE_SECONDS = 0.8  # if two decodes agree on it, and the model is sure
DOUBTFUL_SECONDS = 1.6  # if they agree
LATEST_SECONDS = 2.0  # even if they do not
SURE_PROBABILITY = 0.8

COMPARED_LETTERS = 24
LETTERS_PER_SECOND = 8.0  # what a misfit in time counts for
SENTENCE_ENDS = (".", "?", "!", "。", "？", "！")


def unheard(words: Sequence[Segment], finals: Sequence[Segment]) -> list[Segment]:
    """Return the words that come after the final ones, which the same audio holds, though perhaps spelt otherwise."""
    if not (finals and words):
        return list(words)
    ending = "".join(map(_letters, finals))[-COMPARED_LETTERS:]
    spellings = list(map(_letters, words))
    edits = _edits_to_end_at(ending, "".join(spellings))[np.cumsum([0, *map(len, spellings)])]  # [words + 1]
    edits = edits.clip(max=len(ending) // 2)  # any less of a resemblance is chance
    # Text alone cannot place a repeated word, and times alone are too rough.
    lateness = np.array([(word.start + word.end) / 2 for word in words]) - finals[-1].end
    misfit = np.append(0, lateness).clip(min=0) + np.append(-lateness, 0).clip(min=0)
    count = int((edits + LETTERS_PER_SECOND * misfit).argmin())
    rest = list(words[count:])
    if rest and count and ends_sentence(finals[-1]) and not ends_sentence(words[count - 1]):
        rest[0] = _capitalised(rest[0])
    return rest


def count_final(words: Sequence[Segment], earlier_words: Sequence[Segment], audio_end: float) -> int:
    """Return how many of `words` are final. The last never is, since what follows decides its punctuation."""
    for index, word in enumerate(words[:-1]):
        is_agreed = any(
            other.text == word.text and other.start <= word.end and word.start <= other.end for other in earlier_words
        )
        is_sure = word.confidence >= SURE_PROBABILITY
        wait_seconds = (SURE_SECONDS if is_sure else DOUBTFUL_SECONDS) if is_agreed else LATEST_SECONDS
        if audio_end - word.end < wait_seconds:
            return index
    return max(0, len(words) - 1)


def ends_sentence(word: Segment) -> bool:
    return word.text.rstrip("\"'”’»)").endswith(SENTENCE_ENDS)


def _edits_to_end_at(pattern: str, text: str) -> np.ndarray:
    """[len(text) + 1]: the fewest edits that make `pattern` of a stretch of `text` that ends at each position."""
    codes, positions = np.array([ord(letter) for letter in text], int), np.arange(len(text) + 1)
    edits = np.zeros(len(text) + 1, int)
    for row, letter in enumerate(pattern, 1):
        entries = np.append(row, np.minimum(edits[:-1] + (codes != ord(letter)), edits[1:] + 1))
        edits = positions + np.minimum.accumulate(entries - positions)
    return edits


def _letters(word: Segment) -> str:
    return "".join(filter(str.isalnum, word.text)).casefold()


def _capitalised(word: Segment) -> Segment:
    bare = word.text.lstrip()
    text = word.text.removesuffix(bare) + bare[:1].upper() + bare[1:]
    return replace(word, text=text, words=tuple(replace(each, word=text) for each in word.words))
