"""Detecting a repetition loop in a decoder's tokens."""

from collections.abc import Sequence

LOOP_REPEATS = 4
LOOP_TOKENS = 40  # a short phrase must come round more often, since people do say "no, no, no, no"


def loop_start(tokens: Sequence[int]) -> int | None:
    """Return the index at which a loop's second round begins, or None unless the tokens end in a loop."""
    count = len(tokens)
    for period in range(1, count // LOOP_REPEATS + 1):
        start = count - 1
        while start >= period and tokens[start] == tokens[start - period]:
            start -= 1
        if count - 1 - start + period >= max(LOOP_TOKENS, LOOP_REPEATS * period):
            return start + 1
    return None
