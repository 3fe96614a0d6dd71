import math
import random
import statistics
from collections import Counter

import pytest

from serving.evaluation.mistakes import describe_mistakes
from serving.evaluation.wer import Comparison, Errors, count_errors, error_rate, interval, paired_interval


@pytest.mark.parametrize(
    ("reference", "hypothesis", "language", "errors", "units"),
    [
        ("the cat sat on the mat", "the bat sat on mat today", "en", 3, 6),
        ("MISTER HALE WON’T PAY TWENTY DOLLARS", " Mr. Hale will not pay $20.", "en-GB", 0, 6),
        ("Mr. Hale", "mister hale", None, 1, 2),
        ("Schöne Grüße!", "schone grüße", "de", 1, 2),
        ("मुझे हिन्दी पसंद है।", "मुझे हिन्दी पसंद हो", "hi", 1, 4),
        ("今天 天气很好。", "今天天汽很好", "zh", 1, 6),
        ("コーヒーが好き", "コーヒーか好き", "ja", 1, 7),
        ("我用iPhone打电话", "我用 i phone 打电话", "zh", 2, 6),
        ("say 你好 twice", "say 你 twice", "en", 1, 4),
        ("안녕하세요 여러분", "안녕하세요 여러", "ko", 1, 2),
        ("", "", "en", 0, 0),
        ("", "Thank you.", None, 2, 0),
        ("good morning", "", "en", 2, 2),
    ],
)
def test_count_errors(reference, hypothesis, language, errors, units):
    assert count_errors(reference, hypothesis, language) == Errors(errors, units)


def test_the_rate_is_pooled_over_files():
    assert error_rate([Errors(1, 1), Errors(1, 99)]) == 2.0


def test_files_without_speech_have_a_rate():
    assert error_rate([]) == error_rate([Errors(0, 0)]) == 0.0
    assert interval([]) == (0.0, 0.0)
    assert interval([Errors(2, 0)]) == (200.0, 200.0)


@pytest.fixture
def counts():
    generator = random.Random(1)
    return [Errors(generator.randint(0, 20), 100) for _ in range(200)]


def test_the_interval_is_repeatable_and_agrees_with_the_normal_approximation(counts):
    margin = 1.96 * statistics.stdev(count.errors for count in counts) / math.sqrt(len(counts))
    assert interval(counts) == pytest.approx((error_rate(counts) - margin, error_rate(counts) + margin), abs=0.07)
    assert interval(counts) == interval(counts)


def test_pairing_shows_a_difference_that_separate_intervals_hide(counts):
    worse = [Errors(count.errors + index % 2, count.units) for index, count in enumerate(counts)]
    assert interval(worse)[0] < interval(counts)[1]
    low, high = paired_interval(worse, counts)
    assert 0.4 < low < 0.5 < high < 0.6


def test_pairing_needs_the_same_files(counts):
    with pytest.raises(ValueError, match="same files"):
        paired_interval(counts, counts[1:])


def test_differences_and_missed_words_are_shown():
    comparison = Comparison(
        "Ask Siobhan, then ask Siobhan again today.", "ask shove on then ask again today please", "en"
    )
    differences = list(comparison.differences())
    details = [{"audio": "a.wav", "errors": comparison.errors.errors, "differences": differences}]
    assert list(describe_mistakes("tiny", details, Counter(comparison.expected), 9))[1:] == [
        "  siobhan 2/2",
        "\nDifferences of tiny, as [reference -> heard], 3 of 3:",
        "  a.wav: ask [siobhan -> shove on] then ask siobhan",
        "  a.wav: siobhan then ask [siobhan -> ] again today",
        "  a.wav: siobhan again today [ -> please]",
    ]
