"""Measuring, with dummy input, how much memory a model needs besides its weights and pages."""

import ctypes
import gc
import platform

import psutil
import torch

from asr.contract.model import Model
from asr.core.memory import PeakMemory
from asr.engine.engine import Engine
from asr.engine.requests import Request
from asr.engine.runners import runner_class
from asr.engine.sizes import CacheSpec, Limits
from asr.kernels.reference import Kernels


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
