"""What a list of hotwords mends, what it harms and what it costs, beside faster-whisper's `hotwords`.

python -m benchmarks.vocabulary accuracy MANIFEST... --model base --peer
python -m benchmarks.vocabulary speed MANIFEST... --model base --peer

The manifests are in English. The list has every rare word of their references, and rare words that are never said.
A word is rare if it is not among the 10,000 commonest by wordfreq. faster-whisper reads only a list's first 223
tokens, so it also gets each file's own rare words alone, which is its best case. Decoys are a list that can only do
harm: commoner words, of which none is said.
"""

import json
import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import asr

# isort: split
import wordfreq

from asr.core.settings import usable_cores
from benchmarks.contestants import peer_command
from benchmarks.harness import run, timed
from serving.evaluation.wer import Comparison, scored_units
from serving.manifest import Row, read_manifest

COMMON_WORDS = 10_000
# Where unspoken words are drawn from, by rank.
RARE_RANKS = range(COMMON_WORDS, 100_000)
DECOY_RANKS = range(2_000, 20_000)

Transcribe = Callable[[Row, Sequence[str]], str]


@cache
def common_words() -> frozenset[str]:
    return frozenset(wordfreq.top_n_list("en", COMMON_WORDS))


def rare_words(rows: Iterable[Row]) -> list[str]:
    """Return the references' rare words. Those that scoring would drop or rewrite are left out."""
    words = {word for row in rows for word in re.findall(r"[\w']+", row.fields["text"].lower())} - common_words()
    return sorted(word for word in words if word.isalpha() and scored_units(word, is_english=True) == [word])


def unspoken_words(rows: Iterable[Row], count: int, seed: int, ranks: range = RARE_RANKS) -> list[str]:
    spoken = {word for row in rows for word in scored_units(row.fields["text"], is_english=True)}
    known = wordfreq.top_n_list("en", ranks.stop)[ranks.start :]
    drawn = random.Random(seed).sample(known, len(known))
    usable = (word for word in drawn if word.isalpha() and word not in spoken and scored_units(word, True) == [word])
    return [word for word, _ in zip(usable, range(count), strict=False)]


def whole_list(rows: Sequence[Row], unspoken: int, seed: int) -> list[str]:
    words = rare_words(rows) + unspoken_words(rows, unspoken, seed)
    return random.Random(seed).sample(words, len(words))


def count_errors(reference: str, hypothesis: str, listed: set[str]) -> Counter[str]:
    """Count words and errors, of listed words and of the others. An inserted word counts by what was inserted."""
    comparison = Comparison(reference, hypothesis, "en")
    expected, heard = comparison.expected, comparison.heard
    counts = Counter("listed words" if word in listed else "other words" for word in expected)
    for edit in comparison.chunks:
        said, written = expected[edit.ref_start_idx : edit.ref_end_idx], heard[edit.hyp_start_idx : edit.hyp_end_idx]
        if edit.type != "equal":
            counts.update("listed errors" if word in listed else "other errors" for word in said or written)
    counts["not said"] = sum(word in listed and word not in expected for word in heard)
    return counts


def report(name: str, rows: Sequence[Row], texts: Sequence[str], listed: Iterable[str]) -> None:
    """Print the errors, and in brackets those of every second file from the first, on which the rule was tuned."""
    each = [count_errors(row.fields["text"], text, {*listed}) for row, text in zip(rows, texts, strict=True)]
    counts, tuned = sum(each, Counter()), sum(each[::2], Counter())
    print(
        f"{name:42} listed: {counts['listed errors']} ({tuned['listed errors']}) errors in {counts['listed words']};"
        f" others: {counts['other errors']} ({tuned['other errors']}) in {counts['other words']},"
        f" {counts['other errors'] / counts['other words']:.2%};"
        f" listed words written in a file that has none: {counts['not said']}",
        flush=True,
    )


@contextmanager
def sayso(model: str, beam_size: int, weight: float) -> Iterator[Transcribe]:
    with asr.Transcriber(model, device="cpu", detector="none", encoder_cache=0) as transcriber:
        options = asr.Options(language="en", beam_size=beam_size if beam_size > 1 else None, hotword_weight=weight)
        with_list = cache(lambda hotwords: replace(options, hotwords=hotwords))  # once for all files, as a command does
        yield lambda row, hotwords: transcriber.transcribe(row.audio, with_list(tuple(hotwords))).text


def faster_whisper(model: str, beam_size: int) -> Transcribe:
    from faster_whisper import WhisperModel

    folder = json.loads(peer_command("python", model)[-1])["folder"]
    peer = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=usable_cores())

    def transcribe(row: Row, hotwords: Sequence[str]) -> str:
        settings = {"language": "en", "beam_size": beam_size, "condition_on_previous_text": False}
        segments, _ = peer.transcribe(str(row.audio), hotwords=", ".join(hotwords) or None, **settings)
        return "".join(segment.text for segment in segments)

    return transcribe


def read_rows(manifests: Iterable[Path]) -> list[Row]:
    return [row for manifest in manifests for row in read_manifest(manifest, required=("audio", "text"))]


def accuracy(
    manifests: list[Path],
    /,
    *,
    model: str = "base",
    peer: bool = False,
    unspoken: int = 1000,
    every: int = 1,
    seed: int = 0,
    beam_size: int = 1,
    weight: float = 1.0,
) -> None:
    """Print the errors with and without the list."""
    rows = read_rows(manifests)[::every]
    listed = whole_list(rows, unspoken, seed)
    print(f"{len(rows)} files; the list has {len(listed) - unspoken} spoken words and {unspoken} unspoken ones")
    with sayso(model, beam_size, weight) as transcribe:
        plain, decoys = [transcribe(row, ()) for row in rows], unspoken_words(rows, unspoken, seed, DECOY_RANKS)
        report(f"Sayso {model}", rows, plain, listed)
        report("  with the list", rows, [transcribe(row, listed) for row in rows], listed)
        report("  all words, with no list", rows, plain, ())
        report("  with decoys", rows, [transcribe(row, decoys) for row in rows], decoys)
    if peer:
        transcribe = faster_whisper(model, beam_size)
        report(f"faster-whisper {model}", rows, [transcribe(row, ()) for row in rows], listed)
        report("  with the list", rows, [transcribe(row, listed) for row in rows], listed)
        report("  with each file's own words", rows, [transcribe(row, rare_words([row])) for row in rows], listed)


def speed(
    manifests: list[Path], /, *, model: str = "base", peer: bool = False, unspoken: int = 1000, every: int = 1
) -> None:
    """Print the time that the list adds, one file at a time. Each is timed with and without it, by turns."""
    rows = read_rows(manifests)
    listed = whole_list(rows, unspoken, seed=0)
    with sayso(model, beam_size=1, weight=1.0) as own:
        contestants = {"Sayso": own} | ({"faster-whisper": faster_whisper(model, beam_size=1)} if peer else {})
        for name, transcribe in contestants.items():
            transcribe(rows[0], listed[:1])  # warms up, but leaves the list to be compiled in the timed part
            seconds = [0.0, 0.0]
            for index, row in enumerate(rows[::every]):
                for has_list in (index % 2, 1 - index % 2):
                    seconds[has_list] += timed(transcribe, row, listed if has_list else ())[0]
            plain, biased = seconds
            print(f"{name} {model}: {plain:.1f} s, with the list {biased:.1f} s: {biased / plain - 1:+.1%}")


if __name__ == "__main__":
    run(accuracy, speed)
