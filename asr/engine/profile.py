"""Trying a model on dummy input: the memory that it needs besides weights and pages, and whether it has timestamps."""

import ctypes
import gc
import platform

import numpy as np
import psutil
import torch

from asr.contract.family import Family
from asr.contract.model import Model
from asr.core.memory import PeakMemory
from asr.engine.engine import Engine
from asr.engine.requests import Clip, Request, ScoreRequest
from asr.engine.runners import runner_class
from asr.engine.sizes import CacheSpec, Limits
from asr.kernels.reference import Kernels

# OpenAI's models choose timestamps about 43% of the time, as in their training. That falls below 4% within forty
# steps of training without them.
LEAST_TIMESTAMP_PROBABILITY = 0.1
SILENT_SAMPLES = 16_000


def resident_bytes() -> int:
    """Return the process's memory, once the allocator has returned what is free."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    return psutil.Process().memory_info().rss


def reserved_gpu_bytes() -> int:
    """Return what torch holds of the card, graphs included, once it has returned what is free."""
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved()


def cache_spec(model: Model, kernels: Kernels) -> CacheSpec:
    return runner_class(model).cache_spec(model, kernels)


def measure_working_bytes(model: Model, kernels: Kernels) -> int:
    """Run the model's worst steps, and return their peak memory beyond its weights and pages."""
    rounds, arena_bytes = runner_class(model).worst_case(model, kernels, Limits.of(kernels))
    if kernels.on_gpu:
        before = reserved_gpu_bytes()
        torch.cuda.reset_peak_memory_stats()
        _run(Engine({model: kernels}, arena_bytes), rounds)  # which records its graphs
        return max(0, torch.cuda.max_memory_reserved() - before - arena_bytes)
    before = resident_bytes()
    with PeakMemory() as peak:
        engine = Engine({model: kernels}, arena_bytes)
        engine.kv_cache.arena.touch_free_slabs()  # all resident, to subtract
        _run(engine, rounds)
    return max(0, peak.bytes - before - arena_bytes)


def _run(engine: Engine, rounds: list[list[Request]]) -> None:
    for requests in rounds:
        for request in requests:
            engine.add(request)
        while engine.busy:
            engine.step()
        for request in requests:
            request.future.result()


def has_lost_timestamps(model: Model, kernels: Kernels) -> bool:
    """Whether a fine-tune has lost its timestamps. No setting records that, so the model is asked."""
    if not (isinstance(model, Family) and (probe := model.timestamp_probe)):
        return False
    clip = Clip(model, np.zeros(SILENT_SAMPLES, np.float32), sparse_padding=False)
    request = ScoreRequest(clip, probe.prompt, logits_at=[len(probe.prompt) - 1])
    _run(Engine({model: kernels}, cache_spec(model, kernels).window_bytes), [[request]])
    [logits] = request.future.result().logits
    odds = logits[probe.timestamps.start : probe.timestamps.stop].logsumexp(0) - logits[probe.no_timestamps]
    return bool(odds.sigmoid() < LEAST_TIMESTAMP_PROBABILITY)
