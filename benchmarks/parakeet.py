"""Parakeet beside transformers, onnx-asr, sherpa-onnx and Whisper small: error rate and speed, one file at a time.

python -m benchmarks.parakeet compare MANIFEST --against transformers small onnx-float onnx-int8 sherpa-onnx
python -m benchmarks.parakeet memory MANIFEST onnx-int8
python -m benchmarks.parakeet tokens MANIFEST

All are loaded and warm, and take each file in turn. The peers have no way with long files of their own, so they get
Sayso's windows, without overlap. Sayso is told the language, as the peers do not detect it either.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import asr

# isort: split
import numpy as np
import psutil

from asr.audio import SAMPLE_RATE, Recording, as_samples
from asr.audio.window import frames
from asr.core.settings import usable_cores
from asr.model_store import published_models
from asr.pipeline.cutter import CutRules, cut_windows
from asr.utils import PeakMemory
from benchmarks.audio import samples_of
from benchmarks.harness import run, timed
from benchmarks.parakeet_peers import Recogniser, Transformers, onnx_asr_recogniser, sherpa_onnx_recogniser
from serving.evaluation.wer import count_errors, error_rate
from serving.manifest import Row, read_manifest

WINDOW_SECONDS = 30

Contestant = Callable[[np.ndarray, str], str]  # from samples and their language


def _in_windows(recognise: Recogniser) -> Contestant:
    def transcribe(samples: np.ndarray, language: str) -> str:
        if len(samples) <= WINDOW_SECONDS * SAMPLE_RATE:
            return recognise(samples)
        recording = Recording(as_samples(samples, SAMPLE_RATE, "the array"))
        blocks = cut_windows(recording, 0, CutRules(max_frames=frames(WINDOW_SECONDS)))
        return " ".join(recognise(window.samples) for windows in blocks for window in windows)

    return transcribe


def _open(name: str, stack: ExitStack) -> Contestant:
    if name == "transformers":
        return _in_windows(Transformers())
    if name == "sherpa-onnx":
        return _in_windows(sherpa_onnx_recogniser(usable_cores()))
    if name.startswith("onnx"):
        return _in_windows(onnx_asr_recogniser("int8" if name == "onnx-int8" else None, usable_cores()))
    transcriber = stack.enter_context(asr.Transcriber(name, device="cpu", detector="none", encoder_cache=0))
    return lambda samples, language: transcriber.transcribe(samples, language=language).text


def _known_rows(manifest: Path) -> list[Row]:
    known = next(model.languages for model in published_models() if model.name == "parakeet")
    return [row for row in read_manifest(manifest, ["text"]) if row.fields["language"] in known]


def compare(manifest: Path, *, against: tuple[str, ...] = (), every: int = 1) -> None:
    """Files in a language that Parakeet lacks are left out."""
    rows = _known_rows(manifest)[::every]
    clips = [samples_of(row.audio) for row in rows]
    names = ["parakeet", *against]
    seconds, errors = dict.fromkeys(names, 0.0), {name: [] for name in names}
    with ExitStack() as stack:
        contestants = {name: _open(name, stack) for name in names}
        for contestant in contestants.values():
            contestant(clips[0][: 5 * SAMPLE_RATE], "en")
        for row, samples in zip(rows, clips, strict=True):
            for name, contestant in contestants.items():
                time.sleep(0.05)  # for the threads of the one before to stop spinning
                taken, text = timed(contestant, samples, row.fields["language"])
                seconds[name] += taken
                errors[name].append(count_errors(row.fields["text"], text, row.fields["language"]))
    audio_seconds = sum(map(len, clips)) / SAMPLE_RATE
    print(f"{manifest.name}, {len(rows)} files, {sum(each.units for each in errors['parakeet'])} words")
    for name in names:
        accuracy = f"WER {error_rate(errors[name]):5.2f} ({sum(each.errors for each in errors[name])} errors)"
        speed = f"{audio_seconds / seconds[name]:5.1f} x real time"
        print(f"  {name:<14}{accuracy}   {speed}   parakeet is {seconds[name] / seconds['parakeet']:.2f} times as fast")


def memory(manifest: Path, name: str, *, every: int = 1) -> None:
    """The peak memory that one contestant adds to this process, which has imported torch and transformers."""
    rows = _known_rows(manifest)[::every]
    clips = [samples_of(row.audio) for row in rows]
    before = psutil.Process().memory_info().rss
    with PeakMemory(every_seconds=0.02) as peak, ExitStack() as stack:
        contestant = _open(name, stack)
        for row, samples in zip(rows, clips, strict=True):
            contestant(samples, row.fields["language"])
    print(f"{name}: {(peak.bytes - before) / 1e6:.0f} MB")


def tokens(manifest: Path, *, every: int = 1) -> None:
    """--exact against transformers, with no audio skipped. Also the WER of transformers."""
    oracle, rows, equal = Transformers(), list(read_manifest(manifest))[::every], 0
    errors = []
    with asr.Transcriber("parakeet", device="cpu", exact=True, detector="none") as transcriber:
        for row in rows:
            samples = samples_of(row.audio)
            transcript = transcriber.transcribe(samples, vad=False)
            expected = oracle.tokens(samples)
            errors.append(count_errors(row.fields["text"], oracle.text_of(expected), row.fields["language"]))
            is_equal = [token for each in transcript.segments for token in each.tokens] == expected
            equal += is_equal
            if not is_equal:
                print(f"{row.fields['audio']}\n  ours   {transcript.text}\n  theirs{oracle.text_of(expected)}")
    print(f"The tokens are equal for {equal} of {len(rows)} clips")
    print(f"transformers: WER {error_rate(errors):.2f} ({sum(each.errors for each in errors)} errors)")


if __name__ == "__main__":
    run(compare, memory, tokens)
