"""Makes speech whose word times are known, as a folder with a manifest for `benchmarks.boundaries`.

python -m benchmarks.timed_speech synthesise MANIFEST FOLDER --voice slt    # needs flite
python -m benchmarks.timed_speech splice MANIFEST FOLDER

synthesise speaks the manifest's texts with Flite, which makes each phone as long as it has planned. splice joins the
manifest's recordings, which are single words and cut tightly, with pauses of random lengths.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import soundfile

from asr.audio import SAMPLE_RATE
from benchmarks.audio import samples_of
from benchmarks.harness import run
from serving.manifest import Row, read_manifest

PAUSE_SECONDS = (0.1, 0.9)
NOISE_LEVEL = 1e-3  # a real pause is not digital silence
SENTENCES_PER_FILE = 3
WORDS_PER_FILE = 10

Words = list[tuple[str, float, float]]
Piece = tuple[np.ndarray, Words]


def synthesised(rows: list[Row], voice: str) -> Iterator[Piece]:
    """Yield the texts as speech. One is left out if its words have other numbers of phones than they have alone."""
    for row in rows:
        words = (row.fields["text"].capitalize().rstrip(".") + ".").split()
        with tempfile.TemporaryDirectory() as folder:
            phones = _phones(" ".join(words), voice, f"{folder}/speech.wav")
            samples = _read(Path(folder, "speech.wav"))
        edges = list(accumulate((len(_phones(word, "kal16", "none")) for word in words), initial=0))
        if edges[-1] == len(phones) and len(set(edges)) == len(edges):
            times = [(phones[first][0], phones[stop - 1][1]) for first, stop in pairwise(edges)]
            yield samples, [(word, *seconds) for word, seconds in zip(words, times, strict=True)]


def _phones(text: str, voice: str, output: str) -> list[tuple[float, float]]:
    """Speak the text into a file, and return the start and end of each phone that is not a pause."""
    listing = subprocess.check_output(["flite", "-voice", voice, "-psdur", "-t", text, "-o", output], text=True)
    names, ends = zip(*(entry.split(":") for entry in listing.split()), strict=True)
    times = pairwise([0.0, *map(float, ends)])
    return [seconds for name, seconds in zip(names, times, strict=True) if name != "pau"]


def _read(path: Path) -> np.ndarray:
    samples = samples_of(path)
    return samples / np.abs(samples).max()


def single_words(rows: list[Row], random: np.random.Generator) -> Iterator[Piece]:
    for index in random.permutation(len(rows)):
        samples = _read(rows[index].audio)
        yield samples, [(rows[index].fields["text"], 0, len(samples) / SAMPLE_RATE)]


def write_joined(path: Path, pieces: list[Piece], random: np.random.Generator) -> dict[str, Any]:
    """Write the pieces with pauses around them, and return the manifest's row."""
    parts, words = [], []
    for samples, own_words in [*pieces, (np.zeros(0), [])]:
        parts.append(np.zeros(int(random.uniform(*PAUSE_SECONDS) * SAMPLE_RATE)))
        offset = sum(map(len, parts)) / SAMPLE_RATE
        words += [{"word": word, "start": offset + start, "end": offset + end} for word, start, end in own_words]
        parts.append(samples / 2)
    samples = np.concatenate(parts)
    soundfile.write(path, samples + random.normal(0, NOISE_LEVEL, len(samples)), SAMPLE_RATE)
    return {"audio": path.name, "text": " ".join(word["word"] for word in words), "language": "en", "words": words}


def main(
    method: Literal["synthesise", "splice"],
    manifest: Path,
    folder: Path,
    *,
    voice: str = "slt",
    rows: tuple[int, int] = (0, sys.maxsize),
) -> None:
    """`rows` takes only the rows from and up to these."""
    taken, random = list(read_manifest(manifest, ["text"]))[slice(*rows)], np.random.default_rng(0)
    is_spliced = method == "splice"
    pieces = list(single_words(taken, random) if is_spliced else synthesised(taken, voice))
    count = WORDS_PER_FILE if is_spliced else SENTENCES_PER_FILE
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "manifest.jsonl").open("w") as listing:
        for first in range(0, len(pieces), count):
            row = write_joined(folder / f"{first // count}.flac", pieces[first : first + count], random)
            print(json.dumps(row), file=listing)


if __name__ == "__main__":
    run(main)
