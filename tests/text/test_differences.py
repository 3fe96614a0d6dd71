from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr.text.differences import unchanged_pairs


@given(st.text("abc", max_size=80), st.text("abc", max_size=80))
def test_pairs_are_equal_items_in_order(old, new):
    pairs = list(unchanged_pairs(old, new))
    assert all(old[one] == new[other] for one, other in pairs)
    assert all(before[0] < after[0] and before[1] < after[1] for before, after in pairwise(pairs))
    assert bool(pairs) == bool(set(old) & set(new))


class Counted(str):
    """A word that counts how often it is looked at."""

    looks = 0

    def __hash__(self):
        Counted.looks += 1
        return super().__hash__()

    def __eq__(self, other):
        Counted.looks += 1
        return super().__eq__(other)


@pytest.mark.parametrize("vocabulary", [1, 3, 10**6])
@pytest.mark.parametrize("every", [1, 2, 5, 50])
def test_the_work_is_linear(vocabulary, every):
    def looks(count):
        old = tuple(Counted(at % vocabulary) for at in range(count))
        new = tuple(word if at % every else Counted(f"new{at}") for at, word in enumerate(old))
        Counted.looks = 0
        assert len(list(unchanged_pairs(old, new))) == count - count // every
        return Counted.looks

    assert looks(4000) < 4.2 * looks(1000)
