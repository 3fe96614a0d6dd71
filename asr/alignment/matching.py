"""Finding what a model has heard in the given text, letter by letter.

Either may have passages that the other lacks. So beside the steps of an edit distance, a path may jump any distance in
both, at a fixed cost.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asr.alignment.script import Script, TextWord, letter_codes
from asr.text.words import is_figure

# Scores are in letters: one that matches gains 1, and any other costs 1. A jump pays for each of its two ends.
FIGURE_COST = 1 / 8  # the other side may spell it out. A power of two, so that sums are exact
SENTENCE_EDGE_COST = 3
WORD_EDGE_COST = 5
INNER_EDGE_COST = 7
DISTANT_COST = 6  # more, in a part of the text that was not expected
LEAST_RUN_SCORE = 15  # after a jump. Unrelated texts share shorter phrases by chance
LEAST_MATCHED_SHARE = 0.5  # of a word's letters, for it to be an anchor
NEARBY_LETTERS = 600  # that are compared beyond as many as were heard
UNEXPLAINED_LETTERS = 24  # at the end of what was heard, from which the whole text is searched
GRAM_LETTERS = 8
NEAREST_OCCURRENCES = 4  # of a gram, on each side of the expected place
VOTE_LETTERS = 128  # the width of the places that grams vote for
NEVER = -(10**5)


class Anchor(NamedTuple):
    """A word of the text that was recognised as heard words `first` up to `stop`."""

    word: int
    first: int
    stop: int


class Matcher:
    def __init__(self, script: Script) -> None:
        self.script = script
        grams = _gram_hashes(script.letters)
        self._index = np.sort(grams << 32 | np.arange(len(grams)))  # by gram, and then by place

    def anchors(self, heard: Sequence[TextWord], expected: range) -> list[Anchor]:
        """Return the anchors in the order of hearing. The speech should begin at one of the `expected` words."""
        script, letters = self.script, letter_codes("".join(word.letters for word in heard))
        nearby = range(expected.start, script.words_from(expected[-1], len(letters) + NEARBY_LETTERS).stop)
        pairs = self._matching_letters(letters, expected, nearby, range(0))
        rest = letters[pairs[-1][0] + 1 if pairs else 0 :]
        if len(rest) >= UNEXPLAINED_LETTERS and (distant := self._search(rest, int(script.edges[expected.start]))):
            pairs = self._matching_letters(letters, expected, nearby, distant)

        heard_words = np.repeat(np.arange(len(heard)), [len(word.letters) for word in heard])  # by letter
        by_word: dict[int, list[int]] = {}
        for heard_letter, text_letter in pairs:
            by_word.setdefault(script.word_at(text_letter), []).append(int(heard_words[heard_letter]))
        anchors = [
            Anchor(word, found[0], found[-1] + 1)
            for word, found in by_word.items()
            if LEAST_MATCHED_SHARE <= len(found) / len(script.words[word].letters) <= 1
        ]
        return sorted(anchors, key=lambda anchor: anchor.first)

    def _search(self, letters: np.ndarray, expected_letter: int) -> range:
        """Return the words around the place that has most of these letters' grams. Of equals, the next one ahead."""
        grams, votes = _gram_hashes(letters), Counter[int]()
        for offset, nearest in enumerate(np.searchsorted(self._index, grams << 32 | expected_letter)):
            entries = self._index[max(0, nearest - NEAREST_OCCURRENCES) : nearest + NEAREST_OCCURRENCES]
            starts = (entries[entries >> 32 == grams[offset]] & 0xFFFFFFFF) - offset
            # Each votes for two places, so that a passage on their border is not split.
            votes.update({start // VOTE_LETTERS + side for start in starts.tolist() for side in (-1, 0)})
        if not votes:
            return range(0)
        expected = expected_letter // VOTE_LETTERS - 1
        place = max(votes, key=lambda place: (votes[place], place >= expected, -abs(place - expected)))
        first = self.script.word_at((place - 1) * VOTE_LETTERS)
        return self.script.words_from(first, len(letters) + 4 * VOTE_LETTERS)

    def _matching_letters(
        self, letters: np.ndarray, expected: range, nearby: range, distant: range
    ) -> list[tuple[int, int]]:
        """Return the heard letters that match, each with its letter of the nearby or the distant words."""
        edges = self.script.edges
        columns = np.concatenate([np.arange(edges[part.start], edges[part.stop]) for part in (nearby, distant)])
        costs = np.concatenate([self._edge_costs(nearby), self._edge_costs(distant)[1:] + DISTANT_COST])
        origins = edges[expected.start : expected.stop] - edges[nearby.start]
        pairs = _Paths(letters, self.script.letters[columns], costs, origins).matches()
        return [(row, int(columns[column])) for row, column in pairs]

    def _edge_costs(self, words: range) -> np.ndarray:
        """Return what it costs to jump from or to each place between these words' letters: [letters + 1]."""
        bounds = slice(words.start, words.stop + 1)
        edges = self.script.edges[bounds] - self.script.edges[words.start]
        costs = np.full(edges[-1] + 1, INNER_EDGE_COST, np.float32)
        costs[edges] = np.where(self.script.starts_sentence[bounds], SENTENCE_EDGE_COST, WORD_EDGE_COST)
        return costs


def _gram_hashes(letters: np.ndarray) -> np.ndarray:
    """Return 31 bits for the gram that starts at each letter."""
    hashes = np.zeros(max(0, len(letters) - GRAM_LETTERS + 1), np.int64)
    for offset in range(GRAM_LETTERS):
        hashes = (hashes * 1_000_003 + letters[offset : offset + len(hashes)]) % (2**31 - 1)
    return hashes


class _Paths:
    """The best paths through heard letters (rows) and letters of the text (columns), from one of the `origins`."""

    def __init__(self, heard: np.ndarray, text: np.ndarray, jump_costs: np.ndarray, origins: np.ndarray) -> None:
        self._heard, self._text, self._jump_costs = heard, text, jump_costs
        self._row_costs, self._column_costs = _step_costs(heard), _step_costs(text)
        self._scores = np.full((len(heard) + 1, len(text) + 1), NEVER, np.float32)  # by the letters used of each
        self._scores[0, origins] = 0
        take_offs = np.full(len(text) + 1, NEVER, np.float32)  # the best start of a jump, up to each column
        for row, scores in enumerate(self._scores):
            costs = np.minimum(self._column_costs, self._row_costs[row])
            if row:
                above = self._scores[row - 1]
                scores[:] = above - costs
                np.maximum(scores[1:], above[:-1] + np.where(text == heard[row - 1], 1, -costs[1:]), out=scores[1:])
            np.maximum(take_offs, np.maximum.accumulate(scores - jump_costs), out=take_offs)
            np.maximum(scores, take_offs - jump_costs, out=scores)
            along = costs.cumsum()  # letters of the text that were not heard
            scores[:] = np.maximum.accumulate(scores + along) - along

    def matches(self) -> list[tuple[int, int]]:
        """Return the matching letters on the best path, but not those of a run that may be chance."""
        scores = self._scores
        row, column = divmod(int(scores.argmax()), scores.shape[1])
        pairs: list[tuple[int, int]] = []
        run_start, run_end_score = 0, scores[row, column]
        while row or scores[row, column]:
            score, cost = scores[row, column], min(self._row_costs[row], self._column_costs[column])
            is_match = row and column and self._heard[row - 1] == self._text[column - 1]
            if row and column and score == scores[row - 1, column - 1] + (1 if is_match else -cost):
                row, column = row - 1, column - 1
                pairs += [(row, column)] if is_match else []
            elif row and score == scores[row - 1, column] - cost:
                row -= 1
            elif column and score == scores[row, column - 1] - cost:
                column -= 1
            else:
                if run_end_score - score < LEAST_RUN_SCORE:
                    del pairs[run_start:]
                take_offs = scores[: row + 1, : column + 1] - self._jump_costs[: column + 1]
                row, column = divmod(int(take_offs.argmax()), column + 1)
                run_start, run_end_score = len(pairs), scores[row, column]
        return pairs[::-1]


def _step_costs(letters: np.ndarray) -> np.ndarray:
    """Return what a step that does not match costs, before the first letter and after each one: [letters + 1]."""
    return np.array([1, *(FIGURE_COST if is_figure(chr(code)) else 1 for code in letters.tolist())], np.float32)
