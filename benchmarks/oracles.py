"""Whisper beside its two oracles, on a manifest of English clips of up to 30 s. Needs the test set-up.

python -m benchmarks.oracles MANIFEST tokens     # --exact greedy tokens against transformers'
python -m benchmarks.oracles MANIFEST beams      # --exact beam 5 against openai-whisper's
python -m benchmarks.oracles MANIFEST words      # word times against openai-whisper's, exact and default
"""

from pathlib import Path
from typing import Any, Literal

import numpy as np

import asr
from asr.loading.hub import find_model
from asr.loading.load import LoadedModel, load_model
from benchmarks.audio import samples_of
from benchmarks.harness import run
from serving.manifest import read_manifest
from tests import oracles
from tests.models.whisper.references import TransformersOracle, features, request, word_time_errors
from tests.pipeline.expectations import words_of


def compare_tokens(exact: LoadedModel, oracle: Any, clips: dict[str, np.ndarray], beam_size: int) -> None:
    equal = 0
    for name, samples in clips.items():
        [ours] = oracles.run(exact, [request(exact.model, samples, beam_size=beam_size)], page_bytes=10**9)
        mel = features(exact.model, samples)
        theirs = oracle.greedy(mel, True) if beam_size == 1 else tuple(oracle.search(mel, beam_size=beam_size).tokens)
        equal += ours.hypothesis.tokens == theirs
        if ours.hypothesis.tokens != theirs:
            print(f"{name}\n  ours   {ours.hypothesis.tokens}\n  theirs {theirs}")
    print(f"The tokens are equal for {equal} of {len(clips)} clips")


def compare_word_times(model: str, exact: LoadedModel, oracle: Any, clips: dict[str, np.ndarray]) -> None:
    for is_exact in (True, False):
        errors = []
        with asr.Transcriber(model, device="cpu", exact=is_exact) as transcriber:
            for samples in clips.values():
                transcript = transcriber.transcribe(samples, language="en", word_timestamps=True)
                tokens = [token for segment in transcript.segments for token in segment.tokens]
                theirs = oracle.words(features(exact.model, samples), tokens, len(samples))
                errors += word_time_errors(words_of(transcript), theirs)
        share = np.mean(np.round(errors, 3) <= 0.1)
        print(f"{'exact' if is_exact else 'default'}: {share:.1%} of {len(errors)} starts and ends are within 0.1 s")


def main(manifest: Path, check: Literal["tokens", "beams", "words"], *, model: str = "base", every: int = 1) -> None:
    """`every` takes only every nth file."""
    rows = list(read_manifest(manifest))[::every]
    clips = {row.fields["audio"]: samples_of(row.audio) for row in rows}
    folder = find_model(model)
    exact, oracle = load_model(folder, asr.Settings(device="cpu", exact=True)), TransformersOracle(folder)
    if check != "tokens":
        from tests.models.whisper.openai_oracle import OpenAiOracle

        oracle = OpenAiOracle(oracle.transformers)
    if check == "words":
        compare_word_times(model, exact, oracle, clips)
    else:
        compare_tokens(exact, oracle, clips, beam_size=1 if check == "tokens" else 5)
    exact.kernels.close()


if __name__ == "__main__":
    run(main)
