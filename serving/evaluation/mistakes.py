"""What `transcribe eval` prints of a model's mistakes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

MISSED_WORDS_SHOWN = 15
MAX_QUOTED_CHARACTERS = 80


def describe_mistakes(model: str, details: Sequence[dict[str, Any]], said: Counter[str], count: int) -> Iterator[str]:
    """Yield the lines for the most-missed words, and for `count` differences. `said` counts the references' words."""
    files = [file for file in details if file.get("differences") and "error" not in file]
    if not (files and count):
        return
    missed = Counter(word for file in files for each in file["differences"] for word in each["reference"].split())
    if missed:
        # Of words missed as often, one that is seldom right says more.
        worst = sorted(missed, key=lambda word: (-missed[word], said[word]))[:MISSED_WORDS_SHOWN]
        yield f"\nMost missed by {model}, of the times said:"
        yield "  " + ", ".join(f"{word} {missed[word]}/{said[word]}" for word in worst)
    total = sum(len(file["differences"]) for file in files)
    yield f"\nDifferences of {model}, as [reference -> heard], {min(count, total):,} of {total:,}:"
    files.sort(key=lambda file: -file["errors"])
    yield from islice((_line(file["audio"], each) for file in files for each in file["differences"]), count)


def _line(audio: str, difference: dict[str, str]) -> str:
    reference, heard = (_shortened(difference[side]) for side in ("reference", "heard"))
    line = f"{audio}: {difference['before']} [{reference} -> {heard}] {difference['after']}"
    return "  " + " ".join("".join(each if each.isprintable() else " " for each in line).split())


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[:MAX_QUOTED_CHARACTERS]}..."
