"""Words' starts and ends against reference marks: transcribed, aligned with a given text, or by WhisperX.

python -m benchmarks.boundaries transcribed MANIFEST --model small --rows 12 24    # rows with `words`
python -m benchmarks.boundaries aligned MANIFEST --model facebook/wav2vec2-base-960h
python -m benchmarks.boundaries whisperx MANIFEST    # pip install --no-deps whisperx nltk

Only words that are spelled as in the reference count. The figures of `asr.timing.refine` were fitted on the first 12
rows of the TIMIT sample, so report on the others. `benchmarks.timed_speech` makes more manifests.
"""

import sys
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Literal
from unittest.mock import Mock, patch

import numpy as np

from asr import Transcriber
from asr.audio import SAMPLE_RATE
from asr.text.words import letters_of
from benchmarks.alignment import words_of
from benchmarks.audio import samples_of
from benchmarks.harness import print_figures, run
from serving.manifest import Row, read_manifest

WHISPERX_ALIGNER = "facebook/wav2vec2-base-960h"  # its default for English, as published on the hub

Words = list[tuple[str, float, float]]


def by_sayso(rows: list[Row], model: str, aligns: bool) -> Iterator[Words]:
    with Transcriber(model) as transcriber:
        for row in rows:
            if aligns:
                transcript = transcriber.align(row.audio, row.fields["text"], language=row.fields["language"])
            else:
                transcript = transcriber.transcribe(row.audio, language=row.fields["language"], word_timestamps=True)
            yield [(word.word, word.start, word.end) for word in words_of(transcript)]


def by_whisperx(rows: list[Row]) -> Iterator[Words]:
    """Align the reference text. Neither torchaudio's copy of the model nor NLTK's sentence data bears on the times."""
    from nltk.tokenize import PunktSentenceTokenizer
    from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor  # noqa: F401  they must not find the stand-in

    sys.modules["torchaudio"] = Mock(pipelines=Mock(__all__=[]))
    from whisperx import alignment

    model, metadata = alignment.load_align_model("en", "cpu", WHISPERX_ALIGNER)
    for row in rows:
        samples = samples_of(row.audio)
        whole = {"start": 0, "end": len(samples) / SAMPLE_RATE, "text": row.fields["text"]}
        with patch.object(alignment, "nltk_load", return_value=PunktSentenceTokenizer()):
            words = alignment.align([whole], model, metadata, samples, "cpu")["word_segments"]
        yield [(word["word"], word["start"], word["end"]) for word in words if "start" in word]


def errors_of(words: Words, row: Row) -> Iterator[tuple[float, float]]:
    marks = row.fields["words"]
    spellings = [letters_of(word) for word, _, _ in words], [letters_of(mark["word"]) for mark in marks]
    for own, theirs, count in SequenceMatcher(None, *spellings, autojunk=False).get_matching_blocks():
        for (_, start, end), mark in zip(words[own : own + count], marks[theirs : theirs + count], strict=True):
            yield start - mark["start"], end - mark["end"]


def main(
    method: Literal["transcribed", "aligned", "whisperx"],
    manifest: Path,
    /,
    *,
    model: str = "auto",
    rows: tuple[int, int] = (0, sys.maxsize),
) -> None:
    """`rows` takes only the rows from and up to these."""
    taken = list(read_manifest(manifest, ["text"]))[slice(*rows)]
    timed = by_whisperx(taken) if method == "whisperx" else by_sayso(taken, model, aligns=method == "aligned")
    errors_ms = 1000 * np.array([each for pair in zip(timed, taken, strict=True) for each in errors_of(*pair)])
    figures = {
        "words": len(errors_ms),
        "reference_words": sum(len(row.fields["words"]) for row in taken),
        "mean_ms": np.abs(errors_ms).mean(),
        "median_ms": np.median(np.abs(errors_ms)),
        "bias_ms": errors_ms.mean(),
        "percent_within_50_ms": 100 * np.mean(np.abs(errors_ms) <= 50),
    }
    print_figures(figures, digits=1)


if __name__ == "__main__":
    run(main)
