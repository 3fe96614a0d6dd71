"""A given text as words, and as the letters by which it is compared with what a model hears."""

from typing import NamedTuple

import numpy as np

from asr.core.results import Transcript
from asr.formats.script import NOTE
from asr.text.letters import spoken_letters
from asr.text.sentences import ends_sentence
from asr.text.words import is_inseparable, split_text


class TextWord(NamedTuple):
    text: str  # as written, with its leading space and its punctuation
    letters: str  # empty if it is not to be spoken


def split_words(text: str) -> list[TextWord]:
    """Return words that add up to the text. In a script without spaces, each character is one."""
    without_notes = NOTE.sub(lambda note: " " * len(note[0]), text)
    words: list[TextWord] = []
    first = 0
    for piece in split_text(text):
        word = TextWord(piece, spoken_letters(without_notes[first : first + len(piece)]))
        first += len(piece)
        if words and _are_one_word(words[-1], word):
            before = words.pop()
            word = TextWord(before.text + word.text, before.letters + word.letters)
        words.append(word)
    if words:
        words[-1] = words[-1]._replace(text=words[-1].text + text[first:])
    return words


def _are_one_word(before: TextWord, word: TextWord) -> bool:
    """Whether one of the two is only the other's punctuation."""
    is_spaced = word.text[0].isspace()
    return not (before.letters and word.letters) and is_inseparable(before.text, word.text.lstrip(), is_spaced)


def letter_codes(letters: str) -> np.ndarray:
    return np.frombuffer(letters.encode("utf-32-le"), np.uint32)


class Script:
    """The words of a transcript. Those that are to be spoken go by their index in `words`."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.by_segment = [split_words(segment.text) for segment in transcript.segments]
        self.words: list[TextWord] = []
        starts_sentence = []
        for segment_words in self.by_segment:
            is_first = True
            for word in (word for word in segment_words if word.letters):
                self.words.append(word)
                starts_sentence.append(is_first)
                is_first = ends_sentence(word.text)
        self.starts_sentence = np.array([*starts_sentence, True])  # [words + 1]
        self.edges = np.cumsum([0, *(len(word.letters) for word in self.words)])  # [words + 1], among the letters
        self.letters = letter_codes("".join(word.letters for word in self.words))

    def word_at(self, letter: int) -> int:
        """Return the word that a letter belongs to. Past the last letter, it is the number of words."""
        return max(0, int(np.searchsorted(self.edges, letter, "right")) - 1)

    def words_from(self, first: int, letter_count: float) -> range:
        """Return the fewest words from `first` on that have this many letters, or else all the rest."""
        return range(first, min(len(self.words), int(np.searchsorted(self.edges, self.edges[first] + letter_count))))
