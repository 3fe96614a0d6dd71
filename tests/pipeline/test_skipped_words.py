"""A retry that finds skipped words wins, although another of its parts stops early."""

from types import SimpleNamespace

import pytest

from asr.contract.thresholds import Thresholds
from asr.pipeline.diagnosis import has_skipped_words


def part(text, has_gap=False):
    found = [(0, 1)] * has_gap
    judged = {"gaps": found, "faults": found, "spoken_tokens": len(text.split())}
    return SimpleNamespace(_bare_texts=[f"{text} "], _thresholds=Thresholds(), **judged)


@pytest.mark.parametrize(
    ("first", "stops_early", "is_found"),
    [
        ("nobody had locked that gate", True, True),
        ("we walked home a long the river", True, False),
        ("oh well", True, False),
        ("nobody had locked that gate", False, False),
    ],
    ids=["a skipped sentence", "the same words", "too few", "the count decides"],
)
def test_new_words_are_seen_beside_a_part_that_stops_early(first, stops_early, is_found):
    best = part("we walked home along the river and talked about our plans")
    assert has_skipped_words([part(first), part("and talked", stops_early)], best) is is_found
