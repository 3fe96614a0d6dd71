"""Choosing the device and its arithmetic."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from asr.contract.model import Model
from asr.core.errors import MemoryBudgetError, ModelError, OptionError
from asr.core.settings import Settings
from asr.kernels.cuda.backend import GpuKernels
from asr.kernels.cuda.check import open_gpu_kernels
from asr.kernels.reference import Kernels

log = logging.getLogger("sayso")

AMPERE = (8, 0)  # the first compute capability that has bfloat16, and that Triton supports


def with_device(settings: Settings) -> Settings:
    """Return the settings with `auto` replaced by a device. Raises if they need a GPU and there is none."""
    if settings.required_device == "cuda":
        if not torch.cuda.is_available():
            cause = "no NVIDIA GPU was found" if torch.version.cuda else "this build of torch has no CUDA"
            option = "device" if settings.device == "cuda" else "dtype"
            raise OptionError(f"{option} {getattr(settings, option)} needs a GPU, but {cause}", option)
        return replace(settings, device="cuda")
    if settings.required_device == "auto" and torch.cuda.is_available():
        log.warning("Running on the CPU. The CUDA back end is untested on real GPUs; --device cuda tries it")
    return replace(settings, device="cpu")


@contextmanager
def explaining_gpu_errors(settings: Settings) -> Iterator[None]:
    """Turn torch's errors during a start on the GPU into one-line errors of ours."""
    try:
        yield
    except RuntimeError as error:
        if settings.device != "cuda":
            raise
        cause = str(error).strip().partition("\n")[0]
        kind = MemoryBudgetError if isinstance(error, torch.OutOfMemoryError) else ModelError
        raise kind(f"cannot start on the GPU: {cause}") from error


def gpu_kernels_for(family: type[Model], settings: Settings) -> Kernels:
    is_ampere_or_later = torch.cuda.get_device_capability() >= AMPERE
    dtype = _gpu_dtype(family, settings, has_bfloat16=is_ampere_or_later)
    if dtype == torch.float32:
        torch.backends.cudnn.allow_tf32 = False  # or convolutions would round their inputs to 10 bits
    if settings.enforce_eager or not is_ampere_or_later:
        return GpuKernels(torch.device("cuda"), dtype)
    return open_gpu_kernels(torch.device("cuda"), dtype)


def _gpu_dtype(family: type[Model], settings: Settings, has_bfloat16: bool) -> torch.dtype:
    name = "float32" if settings.exact else settings.dtype
    allowed = [*family.gpu_dtypes, "float32"]
    if name == "auto":
        can_use_default = has_bfloat16 or allowed[0] != "bfloat16"
        return getattr(torch, allowed[0]) if can_use_default else torch.float32
    if name not in allowed:
        raise OptionError(f"{family.__name__} is not safe in {name}: use {' or '.join(allowed)}", "dtype")
    if name == "bfloat16" and not has_bfloat16:
        raise OptionError("this GPU has no bfloat16", "dtype")
    return getattr(torch, name)
