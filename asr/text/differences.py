"""What an edit left alone, found in linear time. difflib takes quadratic time or more on repetitive text."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import takewhile
from operator import eq

# Long runs are matched first, since they are rarely alike by chance. Shorter ones are looked for only between them.
_RUN_LENGTHS = (12, 4, 2, 1)

Items = str | tuple[Hashable, ...]
Pair = tuple[int, int]  # an index in the old items, and one in the new


def unchanged_pairs(old: Items, new: Items) -> Iterator[Pair]:
    """Yield where each item that both have is in the one and in the other, in order."""
    return _pairs(old, new, 0, 0, _RUN_LENGTHS)


def _pairs(old: Items, new: Items, old_offset: int, new_offset: int, run_lengths: Sequence[int]) -> Iterator[Pair]:
    if not (old and new and run_lengths):
        return
    head = sum(takewhile(bool, map(eq, old, new)))
    tail = sum(takewhile(bool, map(eq, reversed(old[head:]), reversed(new[head:]))))
    old_stop, new_stop = len(old) - tail, len(new) - tail
    yield from ((old_offset + index, new_offset + index) for index in range(head))
    old_first = new_first = head
    middle = old[:old_stop], new[:new_stop]
    while True:
        old_next, new_next = _nearest_run(*middle, old_first, new_first, run_lengths[0]) or (old_stop, new_stop)
        between = old[old_first:old_next], new[new_first:new_next]
        yield from _pairs(*between, old_offset + old_first, new_offset + new_first, run_lengths[1:])
        if old_next == old_stop:
            break
        old_first, new_first = old_next, new_next
        while old_first < old_stop and new_first < new_stop and old[old_first] == new[new_first]:
            yield old_offset + old_first, new_offset + new_first
            old_first, new_first = old_first + 1, new_first + 1
    yield from ((old_offset + old_stop + index, new_offset + new_stop + index) for index in range(tail))


def _nearest_run(old: Items, new: Items, old_first: int, new_first: int, length: int) -> Pair | None:
    """Return where the two next share a run of this length. It takes a step for each item that it passes over."""
    old_runs: dict[Items, int] = {}
    new_runs: dict[Items, int] = {}
    for distance in range(max(len(old) - old_first, len(new) - new_first) - length + 1):
        old_index, new_index = old_first + distance, new_first + distance
        old_run, new_run = old[old_index : old_index + length], new[new_index : new_index + length]
        # Of runs that repeat, the latest is kept, so that a replaced word is not taken for an added one.
        old_runs[old_run], new_runs[new_run] = old_index, new_index
        if len(new_run) == length and new_run in old_runs:
            return old_runs[new_run], new_index
        if len(old_run) == length and old_run in new_runs:
            return old_index, new_runs[old_run]
    return None
