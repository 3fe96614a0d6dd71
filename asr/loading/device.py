"""Choosing the device and its arithmetic."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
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
FIRST_DRIVERS = {"12": 525, "13": 580}  # by the major version of CUDA
OLDER_BUILDS = "install a build of torch for an older CUDA, from https://pytorch.org/get-started/locally/"


def with_device(settings: Settings) -> Settings:
    """Return the settings with `auto` replaced by a device. Raises if they need a GPU and none can be used."""
    if settings.required_device == "cuda":
        if cause := _fault_of_card() if torch.cuda.is_available() else _why_no_card():
            option = "device" if settings.device == "cuda" else "dtype"
            raise OptionError(f"{option} {getattr(settings, option)} needs a GPU, but {cause}", option)
        return replace(settings, device="cuda")
    if settings.required_device == "auto" and torch.cuda.is_available():
        log.warning("Running on the CPU. The CUDA back end is untested on real GPUs; --device cuda tries it")
    return replace(settings, device="cpu")


def _why_no_card() -> str:
    if not torch.version.cuda:
        return "this build of torch has no CUDA"
    try:
        torch.cuda.init()  # which raises what `is_available` keeps to itself
    except RuntimeError as error:
        if "too old" in str(error):
            driver = FIRST_DRIVERS.get(torch.version.cuda.partition(".")[0], "a later version")
            advice = f"update it to {driver}, or {OLDER_BUILDS}"
            return f"the NVIDIA driver is too old for CUDA {torch.version.cuda}: {advice}"
    return "no NVIDIA GPU was found"


def _fault_of_card() -> str | None:
    """Say so if torch has no code for a card this old. Its first kernel would fail."""
    major, minor = torch.cuda.get_device_capability()
    oldest = min(map(int, re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))), default=0)
    if 10 * major + minor >= oldest:
        return None
    return f"this one has compute capability {major}.{minor}, and torch needs {oldest / 10}: {OLDER_BUILDS}"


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
    if settings.enforce_eager or not is_ampere_or_later:
        kernels = GpuKernels(torch.device("cuda"), dtype)
    else:
        kernels = copy(open_gpu_kernels(torch.device("cuda"), dtype))  # they are checked once, for every budget
    kernels.budget_bytes = settings.budget_bytes(kernels.accelerator_bytes())  # steps are sized by it
    return kernels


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
