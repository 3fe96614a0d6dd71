"""Choosing the device and its arithmetic, and going back to the CPU if a GPU lets us down."""

import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import torch

from asr.contract.model import Model
from asr.core.errors import MemoryBudgetError, ModelError, OptionError, SaysoError
from asr.core.settings import Settings
from asr.kernels.cuda.check import open_gpu_kernels
from asr.kernels.reference import Kernels

log = logging.getLogger("sayso")

BFLOAT16_CAPABILITY = (8, 0)

T = TypeVar("T")


def on_best_device(settings: Settings, start: Callable[[Settings], T]) -> T:
    """Call `start` with the device settled. With auto, a start that fails on the GPU is made again on the CPU."""
    required = settings.required_device
    if required == "cpu" or not torch.cuda.is_available():
        if required == "cuda":
            cause = "no NVIDIA GPU was found" if torch.version.cuda else "this build of torch has no CUDA"
            option = "device" if settings.device == "cuda" else "dtype"
            raise OptionError(f"{option} {getattr(settings, option)} needs a GPU, but {cause}", option)
        return start(replace(settings, device="cpu"))
    try:
        return start(replace(settings, device="cuda"))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        if required == "cuda":
            if isinstance(error, SaysoError):
                raise
            kind = MemoryBudgetError if isinstance(error, torch.OutOfMemoryError) else ModelError
            raise kind(f"cannot start on the GPU: {cause}") from error
    started = start(replace(settings, device="cpu"))
    # Only now is it known that the GPU was at fault, and not the model or its name.
    log.warning("Running on the CPU, because starting on the GPU failed: %s", cause)
    gc.collect()
    with suppress(RuntimeError):  # a card that has failed refuses this too
        torch.cuda.empty_cache()
    return started


def gpu_kernels_for(family: type[Model], settings: Settings) -> Kernels:
    has_bfloat16 = torch.cuda.get_device_capability() >= BFLOAT16_CAPABILITY
    name: str = "float32" if settings.exact else settings.dtype
    if name == "auto":
        name = family.gpu_dtypes[0] if has_bfloat16 or family.gpu_dtypes[0] != "bfloat16" else "float32"
    elif name not in (allowed := [*family.gpu_dtypes, "float32"]):
        raise OptionError(f"{family.__name__} is not safe in {name}: use {' or '.join(allowed)}", "dtype")
    elif name == "bfloat16" and not has_bfloat16:
        raise OptionError("this GPU has no bfloat16", "dtype")
    if name == "float32":
        torch.backends.cudnn.allow_tf32 = False  # or convolutions would round their inputs to 10 bits
    return open_gpu_kernels(torch.device("cuda"), getattr(torch, name))
