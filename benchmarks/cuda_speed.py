"""Whisper's published shapes on a GPU: the engine beside the `generate` of transformers.

Both load the same seeded random weights in float16, start from decoded audio, compute their features on the GPU, and
must generate the same number of tokens, greedily and without timestamps.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from transformers import GenerationConfig, WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

from asr.contract.family import DecoderFamily, Instruction
from asr.core.settings import Settings
from asr.engine.engine import Engine
from asr.engine.profile import reserved_gpu_bytes
from asr.engine.requests import Clip, GenerateRequest
from asr.loading.budget import plan_memory
from asr.loading.load import load_model
from asr.sampling.params import SamplingParams
from benchmarks.cuda_checks import finish, noise

END, START, ENGLISH, TRANSCRIBE, NO_TIMESTAMPS = 50257, 50258, 50259, 50360, 50364
CONTROLS = {"startoftranscript": START, "en": ENGLISH, "translate": 50359, "transcribe": TRANSCRIBE}
CONTROLS |= {"startofprev": 50362, "notimestamps": NO_TIMESTAMPS}
PROMPT_TOKENS = 4
MEL_BINS = 128
ROUNDS = 3


class Shape(NamedTuple):
    width: int
    encoder_layers: int
    decoder_layers: int


class Workload(NamedTuple):
    seconds: float
    tokens: int
    clips: int
    batch_sizes: tuple[int, ...]  # for transformers, whose best counts. The engine is given the greatest at once
    least_ratio: float | None


SHAPES = {"turbo": Shape(1280, 32, 4), "large-v3": Shape(1280, 32, 32)}
WORKLOADS = {
    "full windows": Workload(30, 100, 256, (32, 64, 128, 256), 1.3),
    "full windows, batch 1": Workload(30, 100, 2, (1,), 3),
    "7 s clips": Workload(7, 24, 256, (32, 64, 128, 256), 3),
    "one 5 s clip": Workload(5, 18, 1, (1,), None),
}

Decode = Callable[[Sequence[np.ndarray], int], list[int]]  # recordings, tokens wanted -> tokens made for each


def compare(shape: Shape, workloads: Mapping[str, Workload]) -> bool:
    """Prints a line for each workload. False if the engine missed a ratio."""
    with tempfile.TemporaryDirectory() as folder:
        save_random_whisper(shape, Path(folder))
        ours = _best_times(_sayso(Path(folder)), workloads, sizes=slice(-1, None))
        reserved_gpu_bytes()  # which frees the engine, so that each has the whole card
        theirs = _best_times(_transformers(Path(folder)), workloads, sizes=slice(None))
    passed = True
    for name, workload in workloads.items():
        (own_seconds, _), (their_seconds, batch_size) = ours[name], theirs[name]
        audio_seconds, ratio = workload.seconds * workload.clips, their_seconds / own_seconds
        passed &= (good := ratio >= (workload.least_ratio or 0))
        print(
            f"{'ok' if good else 'FAILED':<7}{name}: RTFx {audio_seconds / own_seconds:,.0f} "
            f"({1000 * own_seconds / workload.clips:.1f} ms a clip), transformers {audio_seconds / their_seconds:,.0f} "
            f"at batch {batch_size}: {ratio:.2f}x" + (f", needs {workload.least_ratio}x" * bool(workload.least_ratio)),
            flush=True,
        )
    return passed


def save_random_whisper(shape: Shape, folder: Path) -> None:
    sizes = {"attention_heads": shape.width // 64, "ffn_dim": 4 * shape.width}
    config = WhisperConfig(
        vocab_size=51866,
        num_mel_bins=MEL_BINS,
        d_model=shape.width,
        encoder_layers=shape.encoder_layers,
        decoder_layers=shape.decoder_layers,
        **{f"{side}_{part}": size for side in ("encoder", "decoder") for part, size in sizes.items()},
    )
    torch.manual_seed(0)
    WhisperForConditionalGeneration(config).half().save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({f"Ġ{token or ''}": token for token in range(END)}))  # Ġ is a space
    (folder / "merges.txt").write_text("")
    (folder / "added_tokens.json").write_text(json.dumps({f"<|{name}|>": token for name, token in CONTROLS.items()}))


def _sayso(folder: Path) -> Decode:
    settings = Settings(device="cuda", dtype="float16")
    loaded = load_model(folder, settings)
    model = loaded.model
    assert isinstance(model, DecoderFamily)
    memory = plan_memory([loaded], settings)
    print(f"{'':<7}{loaded.kernels.name}, {memory}", flush=True)
    engine = Engine({model: loaded.kernels}, memory.page_bytes)
    instruction = Instruction(language="en", timestamps=False)

    def decode(recordings: Sequence[np.ndarray], tokens: int) -> list[int]:
        params = SamplingParams(rules=model.rules(False, (END,)), beam_policy=model.beam_policy, max_tokens=tokens)
        clips = [Clip(model, samples) for samples in recordings]
        results = finish(
            engine, [GenerateRequest(clip, model.prompt(instruction, clip.rows), params) for clip in clips]
        )
        for clip in clips:
            engine.release(clip, keep=False)  # so that the next round encodes it again
        return [len(each.hypothesis.tokens) for each in results]

    return decode


def _transformers(folder: Path) -> Decode:
    network = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float16).to("cuda")
    network.generation_config = GenerationConfig(
        decoder_start_token_id=START,
        eos_token_id=END,
        pad_token_id=END,
        suppress_tokens=[END],
        no_timestamps_token_id=NO_TIMESTAMPS,
        is_multilingual=True,
        lang_to_id={"<|en|>": ENGLISH},
        task_to_id={"transcribe": TRANSCRIBE},
    )
    extractor = WhisperFeatureExtractor(feature_size=MEL_BINS)

    def decode(recordings: Sequence[np.ndarray], tokens: int) -> list[int]:
        features = extractor(recordings, sampling_rate=16_000, return_tensors="pt", device="cuda").input_features
        settings = {"language": "en", "task": "transcribe", "force_unique_generate_call": True}
        rows = network.generate(features.to("cuda", torch.float16), max_new_tokens=tokens, **settings)
        return [len(row) - PROMPT_TOKENS for row in rows.tolist()]

    return decode


def _best_times(decode: Decode, workloads: Mapping[str, Workload], sizes: slice) -> dict[str, tuple[float, int]]:
    """For each workload: the seconds that it takes at the best batch size, and that size."""
    best = {}
    for name, workload in workloads.items():
        recordings = [noise(workload.seconds, seed) for seed in range(workload.clips)]
        times = []
        for batch_size in workload.batch_sizes[sizes]:
            with suppress(torch.OutOfMemoryError):
                times.append((_seconds(decode, recordings, workload.tokens, batch_size), batch_size))
        best[name] = min(times)
    return best


@torch.inference_mode()
def _seconds(decode: Decode, recordings: list[np.ndarray], tokens: int, batch_size: int) -> float:
    """The median time of a batch, after one to warm up, for as many batches as there are. Each ends with a read."""
    batches = [recordings[first : first + batch_size] for first in range(0, len(recordings), batch_size)]
    times = []
    for index in range(1 + ROUNDS):
        batch, started = batches[index % len(batches)], time.perf_counter()
        counts = decode(batch, tokens)
        times.append(time.perf_counter() - started)
        assert counts == [tokens] * len(batch), f"the work was not the same for every clip: {counts}"
    return statistics.median(times[1:]) * len(batches)
