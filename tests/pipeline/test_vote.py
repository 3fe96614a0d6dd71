"""The vote and the written form, on words that are given."""

import math
import random
from itertools import pairwise
from types import SimpleNamespace

import pytest

from asr import Options
from asr.contract.family import Capabilities, Instruction
from asr.pipeline.segments import Draft
from asr.pipeline.vote import agree, vote, words_of
from asr.pipeline.words import Token, TokenWord
from asr.pipeline.written_form import in_written_form

ATTEMPT = SimpleNamespace(
    instruction=Instruction(language="en"),
    language="en",
    clip=SimpleNamespace(model=SimpleNamespace(capabilities=Capabilities(languages=("en",)))),
)


def heard(text, probability=0.9, seconds=6.0):
    texts, words = text.split(), []
    for index, word in enumerate(texts):
        token = Token(index, index, f" {word}".encode(), math.log(probability))
        times = seconds * index / len(texts), seconds * (index + 1) / len(texts)
        words.append(TokenWord(f" {word}", [token], [token], times))
    return [Draft(ATTEMPT, None, words, 0, seconds, "model")]


def marked(drafts):
    return "".join(word.text + "?" * word.is_unsure for word in words_of(drafts)).strip()


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (("The cat sat.", "the hat sat", "The hat, sat!"), "The hat? sat."),
        (("The cat sat.", "the cat sat", "The hat sat"), "The cat? sat."),
        (("The sat.", "the cat sat", "The cat sat"), "The cat? sat."),
        (("The cat sat down.", "the cat sat", "The cat sat"), "The cat sat.?"),
        (("Bat sat on mat.", "cat sat on mats", "cat sat on mats"), "Cat? sat on mats.?"),
        (("a lower case b", "a lowercase b", "A lower-case b"), "a lower case b"),
        (("we red car here", "we read bar here", "we read car here"), "we read? car? here"),
    ],
)
def test_most_voters_win_in_the_first_ones_punctuation_and_disputes_are_marked(texts, expected):
    assert marked(vote([heard(text) for text in texts])) == expected


def test_where_all_differ_confidence_decides():
    assert marked(vote([heard("a cat", 0.3), heard("a dog", 0.99), heard("a pig", 0.3)])) == "a dog?"
    assert marked(vote([heard("a cat", 0.99), heard("a dog", 0.2), heard("a dog", 0.2)])) == "a cat?"


def test_capitals_and_punctuation_are_no_disagreement():
    assert agree(heard("Yes, it is."), heard("yes it is")) and not agree(heard("it is"), heard("it was"))


def test_whatever_is_heard_two_who_agree_win_and_times_stay_in_order():
    draw = random.Random(0)
    for _ in range(300):
        first, other = (" ".join(draw.choices(["ab", "cd", "ef", "gh."], k=draw.randint(1, 8))) for _ in range(2))
        words = words_of(vote([heard(first), heard(other), heard(other)]))
        assert [word.text.strip(" .").lower() for word in words] == other.replace(".", "").split()
        edges = [seconds for word in words for seconds in word.times]
        assert all(earlier <= later for earlier, later in pairwise(edges))


@pytest.mark.parametrize(
    ("options", "may_rewrite", "expected"),
    [
        (Options(), True, [(" It", 1, 2), (" was", 2, 3), (" 950.", 3, 6)]),
        (Options(itn=False), True, [(" It", 1, 2), (" was", 2, 3), (" nine", 3, 4)]),
        (Options(verbatim=True), True, [(" Um,", 0, 1), (" it", 1, 2), (" was", 2, 3)]),
        (Options(), False, [(" Um,", 0, 1), (" it", 1, 2), (" was", 2, 3)]),
    ],
)
def test_rewritten_words_keep_their_times_and_tokens(options, may_rewrite, expected):
    plan = SimpleNamespace(options=options, may_rewrite=may_rewrite)
    words = words_of(in_written_form(plan, heard("Um, it was nine hundred fifty.")))
    assert [(word.text, *word.times) for word in words[:3]] == expected
    assert all(b"".join(token.utf8 for token in word.tokens).decode() == word.text for word in words)
