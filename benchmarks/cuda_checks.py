"""What must hold on a GPU before its speed means anything. The tests run the same checks on a simulated one."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from asr.contract.family import DecoderFamily, Instruction
from asr.core.settings import Settings
from asr.engine.engine import Engine
from asr.engine.requests import Clip, GenerateRequest, Request, ScoreRequest
from asr.kernels.reference import Kernels
from asr.loading.device import gpu_kernels_for
from asr.sampling.params import SamplingParams
from benchmarks.cuda_models import NETWORKS, DrawnModel

PAGE_BYTES = 5 * 10**7
ENGLISH = Instruction(language="en")
CLIP_SECONDS = (0.3, 1.9, 2.4, 6.0)  # for the small Whisper: one alone, two that share a batch, and a whole window
TOLERANCES = {"float32": 1e-3, "float16": 1e-2, "bfloat16": 6e-2}  # of the length of a position's logits
SEARCHES: list[dict[str, Any]] = [
    {},
    {"beam_size": 3, "repetition_penalty": 1.3},
    {"temperature": 1.0, "best_of": 2, "seed": 1, "top_k": 50, "top_p": 0.9, "min_p": 0.01},
    {"presence_penalty": 1.0, "frequency_penalty": 1.0},
]


def noise(seconds: float, seed: int) -> np.ndarray:
    """It swells and fades, so that its frames differ."""
    samples = np.random.default_rng(seed).standard_normal(int(seconds * 16_000), dtype=np.float32)
    return samples * (0.11 + 0.1 * np.sin(np.arange(len(samples), dtype=np.float32) / (500 + seed % 1000)))


def finish(engine: Engine, requests: Sequence[Request]) -> list[Any]:
    for request in requests:
        engine.add(request)
    while engine.busy:
        engine.step()
    return [request.future.result() for request in requests]


def start(family: type[DecoderFamily], kernels: Kernels) -> tuple[Engine, list[Clip]]:
    model = DrawnModel(family, kernels)
    clips = [Clip(model, noise(seconds, seed)) for seed, seconds in enumerate(CLIP_SECONDS)]
    return Engine({model: kernels}, PAGE_BYTES), clips


def searches(clips: Sequence[Clip], tokens: int) -> list[GenerateRequest]:
    """One of each kind. They end at different steps, so the batch passes through several sizes."""
    model = clips[0].model
    shared = {"rules": model.rules(False, ()), "beam_policy": model.beam_policy}
    return [
        GenerateRequest(
            clip, model.prompt(ENGLISH, clip.rows), SamplingParams(max_tokens=tokens + index, **shared, **search)
        )
        for index, (clip, search) in enumerate(zip(clips, SEARCHES, strict=True))
    ]


def logits_error(family: type[DecoderFamily], kernels: Kernels) -> float:
    """The greatest difference from the CPU's float32, over a step that is run eagerly and one that can be replayed."""

    def logits(kernels: Kernels) -> torch.Tensor:
        engine, clips = start(family, kernels)
        rows = []
        for length in (40, 5):
            texts = [[*clip.model.prompt(ENGLISH, clip.rows).tokens, *range(3, length)] for clip in clips]
            requests = [ScoreRequest(clip, text, range(len(text))) for clip, text in zip(clips, texts, strict=True)]
            rows += [row for scores in finish(engine, requests) for row in scores.logits]
        return torch.stack(rows)

    actual, expected = logits(kernels), logits(Kernels())
    return float(((actual - expected).norm(dim=1) / expected.norm(dim=1)).max())


def graphs_equal_eager(family: type[DecoderFamily], kernels: Kernels, tokens: int = 18) -> bool:
    engine, clips = start(family, kernels)
    [runner] = engine.runners.values()
    if not runner.graphs:
        return False
    replayed = [each.hypothesis.tokens for each in finish(engine, searches(clips, tokens))]
    runner.graphs = None
    return replayed == [each.hypothesis.tokens for each in finish(engine, searches(clips, tokens))]


def waits_per_step(engine: Engine, requests: Sequence[Request]) -> list[int]:
    """How often the host waits for the device in each step, as torch reports it."""
    for request in requests:
        engine.add(request)
    waits = []
    torch.cuda.set_sync_debug_mode("warn")
    try:
        while engine.busy:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                engine.step()
            waits.append(sum("synchronizing CUDA operation" in str(each.message) for each in caught))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    for request in requests:
        request.future.result()
    return waits


def check_family(family: type[DecoderFamily]) -> Iterator[tuple[str, bool]]:
    """Each finding, and whether it is as it should be."""
    for dtype in ("float32", *family.gpu_dtypes):
        kernels = gpu_kernels_for(family, Settings(dtype=dtype))
        error = logits_error(family, kernels)
        yield f"logits of {kernels.name} within {error:.1e} of the CPU's", error < TOLERANCES[dtype]
        yield f"{dtype} runs on Triton", kernels.tables_on_device
    # In 16 bits, padding may choose another matrix kernel, and random weights leave many near-ties.
    yield "graphs give the eager tokens", graphs_equal_eager(family, gpu_kernels_for(family, Settings(exact=True)))
    engine, clips = start(family, gpu_kernels_for(family, Settings()))
    waits = waits_per_step(engine, searches(clips, tokens=4))
    yield f"the host waits {waits} times in its steps", max(waits) == 1


def check_all() -> bool:
    passed = True
    for family in NETWORKS:
        for finding, good in check_family(family):
            print(f"{'ok' if good else 'FAILED':<7}{family.__name__}: {finding}", flush=True)
            passed &= good
    return passed
