"""Finding heard words in a text, and giving every word its times. No model runs here."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr import parse_script
from asr.alignment.follower import Placement
from asr.alignment.matching import Matcher
from asr.alignment.script import Script, split_words
from asr.alignment.steps import steps_to_force
from asr.alignment.timed_text import TimedText, in_text_order
from tests import recordings

GARDEN, TRAIN, KITCHEN = (recordings.text(name) for name in ("garden", "train", "kitchen"))


def planned(text, heard, cursor=0):
    """Return the script, and the plan for a window in which this was heard."""
    script, words = Script(parse_script(text)), [word for word in split_words(f" {heard}") if word.letters]
    return script, steps_to_force(script, cursor, words, Matcher(script).anchors(words, range(cursor, cursor + 1)))


def forced(text, heard, cursor=0):
    script, steps = planned(text, heard, cursor)
    return "".join(script.words[step].text for step in steps if isinstance(step, int)).strip()


def nonsense(words, seed):
    draw = random.Random(seed)
    return " ".join("".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 8))) for _ in range(words)) + "."


@given(st.text(st.sampled_from("ab é.,«»[]-“”\n\t中文。กั1$♪")).filter(str.strip))
def test_words_add_up_to_their_text(text):
    assert "".join(word.text for word in split_words(text)) == text


def test_punctuation_stays_with_its_word_and_notes_are_not_spoken():
    words = split_words("« Où ? » [laughs loudly] 他说：“好。”")
    assert [word.text for word in words if word.letters] == ["« Où ? »", " 他", "说：", "“好。”"]


@pytest.mark.parametrize(
    ("text", "heard"),
    [
        (
            "It cost $1,250 in 1998, we think.",
            "IT COST TWELVE HUNDRED AND FIFTY DOLLARS IN NINETEEN NINETY EIGHT WE THINK",
        ),
        ("In eighteen fifty one she left.", "In 1851 she left."),
        ("Siobhán Nguyễn said so to Krzysztof", "shiv on when said so to shish toff"),
        ("Well, uh, we we did it.", "Well we did it."),
        ("我们今天学习语音识别。", "我們今天學習語音是別"),
    ],
)
def test_other_spellings_are_still_the_text(text, heard):
    assert forced(text, heard) == text


def test_a_window_takes_only_its_own_words():
    assert forced(f"{GARDEN} {TRAIN} {KITCHEN}", TRAIN, cursor=len(GARDEN.split())) == TRAIN


@pytest.mark.parametrize("words", [12, 20_000])
def test_an_added_passage_is_passed_over_however_long(words):
    assert forced(f"{GARDEN} {nonsense(words, 0)} {TRAIN}", f"{GARDEN} {TRAIN}") == f"{GARDEN} {TRAIN}"


def test_an_added_sentence_that_opens_like_the_next_does_not_take_its_words():
    script, steps = planned(
        "It was late. The old bridge had long been closed. The road went on through the hills.",
        "it was late the road went on through the hills",
    )
    assert steps == [0, 1, 2, *range(10, len(script.words))]


def test_speech_that_the_text_skips_takes_up_its_own_time():
    _, steps = planned(f"{GARDEN} {KITCHEN}", f"{GARDEN} {TRAIN} {KITCHEN}")
    assert "".join(step for step in steps if isinstance(step, str)).strip() == TRAIN


def test_a_text_that_repeats_itself_is_followed_copy_by_copy():
    count = len(GARDEN.split())
    _, steps = planned(" ".join([GARDEN] * 50), f"{GARDEN.replace('e', 'a', 3)} {GARDEN}", cursor=7 * count)
    assert steps == list(range(7 * count, 9 * count))


def test_the_place_is_found_again_behind_the_cursor():
    assert forced(f"{GARDEN} {nonsense(3000, 1)}", GARDEN, cursor=2000) == GARDEN


def test_unrelated_speech_gets_no_words():
    assert not forced(nonsense(5000, 2), nonsense(80, 3))


@given(st.lists(st.integers(0, 6), max_size=8))
def test_the_longest_chain_in_order_is_kept(words):
    chain = in_text_order([Placement(word, index, index + 1, 1, True) for index, word in enumerate(words)])
    subsets = (each for size in range(len(words) + 1) for each in itertools.combinations(words, size))
    assert len(chain) == max(len(each) for each in subsets if list(each) == sorted(set(each)))
    assert all(one.word < other.word and one.start < other.start for one, other in itertools.pairwise(chain))


def test_unheard_words_stay_beside_their_own_sentence():
    placed = [Placement(0, 1.0, 1.5, 0.9, True), Placement(3, 20.0, 20.5, 0.9, True)]
    timed = TimedText(Script(parse_script("One two. Three four.")), placed, 0, 30)
    first, second = timed.segments()
    assert (first.text, second.text) == (" One two.", " Three four.")
    assert first.end < 2.5 and second.start > 19
    assert [word.probability for word in timed.words] == [0.9, 0, 0, 0.9]
    assert [(notice.code, "'two. Three'" in notice.message) for notice in timed.warnings] == [("unheard_text", True)]


def test_a_text_without_punctuation_is_split_at_its_longest_pauses():
    starts = [index / 2 + 2 * (index >= 40) + 2 * (index >= 90) for index in range(120)]
    placed = [Placement(index, start, start + 0.5, 1, True) for index, start in enumerate(starts)]
    segments = TimedText(Script(parse_script("word " * 120)), placed, 0, 70).segments()
    assert [len(segment.words) for segment in segments] == [40, 50, 30]
