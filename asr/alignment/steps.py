"""Choosing which words to force in a window, from the anchors and from what lies between them."""

from collections.abc import Iterator, Sequence

from asr.alignment.matching import Anchor
from asr.alignment.script import Script, TextWord
from asr.text.letters import FIGURE_LETTERS
from asr.text.words import is_figure

# By how many letters a stretch of the text may differ from what was heard there, and still be taken for it.
SLACK_LETTERS = 14
SLACK_SHARE = 0.25
SLACK_PER_FIGURE = 6  # "7" may be "seven hundred and"
SHORTEST_EXTRA_LETTERS = 5  # of speech that the text lacks. Less is as likely to be part of a word beside it
LONGEST_GUESS_LETTERS = 60  # of speech after the last anchor, which is taken for the text's next words

# The index of a word of the text, or a heard word that the text lacks. That is forced too, to take up its own time.
Step = int | str


def steps_to_force(script: Script, cursor: int, heard: Sequence[TextWord], anchors: Sequence[Anchor]) -> list[Step]:
    """Return all that is said in the window. `cursor` is the first word that the windows before have not taken."""
    steps: list[Step] = []
    heard_count = 0
    for anchor in anchors:
        steps += _between(script, range(cursor, anchor.word), heard[heard_count : anchor.first])
        steps.append(anchor.word)
        cursor, heard_count = anchor.word + 1, anchor.stop
    rest = heard[heard_count:]
    letter_count = sum(len(word.letters) for word in rest)
    is_guessed = 0 < letter_count <= LONGEST_GUESS_LETTERS
    return [*steps, *_between(script, _next_words(script, cursor, letter_count) if is_guessed else range(0), rest)]


def _next_words(script: Script, first: int, letter_count: int) -> range:
    """Return the words from `first` on that come nearest to this length. The end of a sentence will do if near."""
    stops = range(first, script.words_from(first, letter_count + SLACK_LETTERS).stop + 1)

    def misfit(stop: int) -> float:
        difference = abs(script.edges[stop] - script.edges[first] - letter_count)
        return difference / 2 if script.starts_sentence[stop] else difference

    return range(first, min(stops, key=misfit))


def _between(script: Script, words: range, heard: Sequence[TextWord]) -> Iterator[Step]:
    """Yield the text's words if they may be what was heard, or else the heard ones."""
    heard_letters = "".join(word.letters for word in heard)
    most_words = len(heard_letters) * SLACK_PER_FIGURE + SLACK_LETTERS  # spares joining a long passage
    if 0 < len(words) <= most_words and _may_be_same("".join(script.words[i].letters for i in words), heard_letters):
        yield from words
    elif len(heard_letters) >= SHORTEST_EXTRA_LETTERS:
        yield from (word.text for word in heard)


def _may_be_same(written: str, heard: str) -> bool:
    figures = sum(map(is_figure, written + heard)) / FIGURE_LETTERS
    slack = SLACK_LETTERS + SLACK_SHARE * min(len(written), len(heard)) + SLACK_PER_FIGURE * figures
    return abs(len(written) - len(heard)) <= slack
