"""Cohere and FireRedASR2-AED at their published sizes, with random weights, against their reference implementations.

    python -m benchmarks.families make cohere FOLDER
    python -m benchmarks.families oracle cohere FOLDER --dtype float32
    OMP_WAIT_POLICY=passive python -m benchmarks.families sayso cohere FOLDER --dtype int8

Each command is a process of its own, since a model takes up to 9 GB. Both sides get the same eight samples as one
batch, start from the waveform, search as the makers do by default, and must generate the same number of tokens.
The wait policy is the one that `transcribe` sets. It needs the test dependencies.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from asr.core.settings import Settings
from asr.loading.load import load_model
from benchmarks.harness import print_figures, run, timed
from tests.oracles import generate, redraw, sample

CLIPS = ["hello", "garden", "train", "kitchen", "science", "numbers", "spanish-school", "mandarin"]
TOKENS = 24
PAGE_BYTES = 2 * 10**9

Model = Literal["cohere", "firered"]
Decode = Callable[[Sequence[np.ndarray], int], list[int]]  # recordings, tokens wanted -> tokens made for each


def make(model: Model, folder: Path) -> None:
    """Write a checkpoint of the published size."""
    if model == "cohere":
        from tests.models.cohere import checkpoints as cohere

        with torch.device("meta"):
            shapes = cohere.make_oracle().bfloat16()
        cohere.save_as_transformers(redraw(shapes.to_empty(device="cpu"), seed=0), folder)
    else:
        from tests.models.firered import checkpoints as firered

        firered.save(firered.make_oracle("v2", **firered.PUBLISHED, odim=8667), folder)


def oracle(model: Model, folder: Path, dtype: Literal["float32", "bfloat16"] = "float32", threads: int = 2) -> None:
    """Time the reference implementation."""
    torch.set_num_threads(threads)
    decode = (_cohere_oracle if model == "cohere" else _firered_oracle)(folder, getattr(torch, dtype))
    report(decode, model=model, engine="oracle", dtype=dtype)


def sayso(model: Model, folder: Path, dtype: Literal["float32", "int8"] = "int8", threads: int = 2) -> None:
    """Load the model, which includes the profile run, and time the engine."""
    torch.set_num_threads(threads)
    loaded = load_model(folder, Settings(dtype=dtype, threads=threads))
    never_end = (loaded.model.rules(False, ()).end_token,)

    def decode(recordings: Sequence[np.ndarray], tokens: int) -> list[int]:
        found = generate(loaded, recordings, suppress=never_end, page_bytes=PAGE_BYTES, max_tokens=tokens)
        return [len(each.tokens) for each in found]

    try:
        report(decode, model=model, engine="sayso", dtype=dtype, profile_peak_mb=loaded.working_bytes // 10**6)
    finally:
        loaded.kernels.close()


def _cohere_oracle(folder: Path, dtype: torch.dtype) -> Decode:
    from tests.models.cohere.checkpoints import CohereAsrForConditionalGeneration, oracle_inputs

    network = CohereAsrForConditionalGeneration.from_pretrained(folder, dtype=dtype)

    def decode(recordings: Sequence[np.ndarray], tokens: int) -> list[int]:
        inputs = oracle_inputs(recordings)
        inputs["input_features"] = inputs["input_features"].to(dtype)
        rows = network.generate(**inputs, min_new_tokens=tokens, max_new_tokens=tokens)
        return [len(row) - inputs["decoder_input_ids"].shape[1] for row in rows]

    return decode


def _firered_oracle(folder: Path, dtype: torch.dtype) -> Decode:
    from tests.models.firered.checkpoints import oracle_inputs, second

    network = second.load_fireredasr_aed_model(folder / "model.pth.tar").eval().to(dtype)
    defaults = second.FireRedAsr2Config()

    def decode(recordings: Sequence[np.ndarray], tokens: int) -> list[int]:
        features, lengths = oracle_inputs(recordings)
        search = defaults.beam_size, 1, tokens, defaults.softmax_smoothing, defaults.aed_length_penalty
        return [len(best["yseq"]) for [best] in network.transcribe(features.to(dtype), lengths, *search)]

    return decode


@torch.inference_mode()
def report(decode: Decode, **labels: object) -> None:
    recordings = [sample(name) for name in CLIPS]
    decode([sample("word")], 2)  # warms up
    seconds, counts = timed(decode, recordings, TOKENS)
    assert counts == [TOKENS] * len(CLIPS), f"the work was not the same for every clip: {counts}"
    audio_seconds = sum(map(len, recordings)) / 16_000
    print_figures(labels | {"audio_seconds": round(audio_seconds, 1), "seconds": seconds})


if __name__ == "__main__":
    run(make, oracle, sayso)
