"""Loading a model onto the back end that suits it, through the disk cache."""

import logging
import platform
from dataclasses import dataclass
from pathlib import Path

import torch
import xxhash

from asr.contract.model import Model
from asr.core.errors import ModelError, OptionError
from asr.core.settings import Settings
from asr.engine.profile import measure_working_bytes
from asr.kernels.cpu.backend import FloatKernels, Int8Kernels
from asr.kernels.cpu.native import compile_kernels
from asr.kernels.cpu.target import chosen_target
from asr.kernels.reference import Kernels
from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.loading.device import gpu_kernels_for
from asr.loading.disk_cache import Entry, code_version
from asr.loading.registry import family_of

log = logging.getLogger("sayso")


@dataclass(frozen=True)
class LoadedModel:
    model: Model
    kernels: Kernels
    revision: str
    working_bytes: int  # the peak of a step, beyond weights and pages


def open_kernels(int8: bool, threads: int, required: bool = False) -> Kernels:
    """The CPU back end. Where int8 cannot run, float32 does, unless int8 is `required`."""
    try:
        target = chosen_target()
    except ValueError as error:
        raise OptionError(str(error)) from error
    if int8 and not target.top_code:
        if required:
            raise OptionError("int8 needs an x86-64 processor with AVX2; use float32", "dtype")
        log.warning("This processor cannot run the int8 kernels, which need x86-64 with AVX2: using float32")
    entry = Entry("kernels", target.name, platform.system(), platform.machine(), version=code_version("kernels/cpu"))
    if (stored := entry.read()) is not None:
        compiled = stored.tobytes()
    else:
        log.info("Compiling the kernels for this processor, once")
        compiled = compile_kernels(target)
        entry.write([compiled])
    return (Int8Kernels if int8 and target.top_code else FloatKernels)(target, compiled, threads)


@torch.inference_mode()
def load_model(folder: Path, settings: Settings) -> LoadedModel:
    """Onto the CPU, unless the settings call for a GPU. `on_best_device` settles that."""
    checkpoint = Checkpoint(folder)
    family = family_of(checkpoint)
    if settings.required_device == "cuda":
        # Nothing is kept on disk: there is little to prepare, and the profile run is also the device's trial.
        kernels = gpu_kernels_for(family, settings)
        model = _build(family, Weights(checkpoint, kernels, {}), not settings.exact)
        return LoadedModel(model, kernels, _revision(folder), measure_working_bytes(model, kernels))
    int8 = settings.dtype == "int8" or (settings.dtype == "auto" and family.int8_by_default and not settings.exact)
    kernels = open_kernels(int8, settings.thread_count, required=settings.dtype == "int8")
    try:
        revision = _revision(folder)
        key = (folder.resolve(), kernels.name, settings.exact)
        version = revision + code_version("kernels", "layers", "features", "models")
        model = _build_cached(family, checkpoint, kernels, not settings.exact, Entry("weights", *key, version=version))
        version += code_version("engine", "sampling")
        profile = Entry("profiles", *key, settings.thread_count, platform.machine(), version=version)
        if (stored := profile.read()) is not None:
            return LoadedModel(model, kernels, revision, int(stored.tobytes()))
        working_bytes = measure_working_bytes(model, kernels)
        profile.write([b"%d" % working_bytes])
        return LoadedModel(model, kernels, revision, working_bytes)
    except BaseException:
        kernels.close()
        raise


def _build(family: type[Model], weights: Weights, approximate: bool) -> Model:
    try:
        return family(weights, approximate)
    except KeyError as error:
        raise ModelError(f"the configuration in {weights.checkpoint.folder} lacks {error}") from error


def _build_cached(
    family: type[Model], checkpoint: Checkpoint, kernels: Kernels, approximate: bool, entry: Entry
) -> Model:
    prepared = entry.read_tensors()
    was_cached = bool(prepared)
    model = _build(family, Weights(checkpoint, kernels, prepared), approximate)
    if prepared and not was_cached:
        entry.write_tensors(prepared)
    return model


def _revision(folder: Path) -> str:
    """A hub model's commit, or else a digest that changes whenever a file in the folder does."""
    if folder.parent.name == "snapshots" and folder.parent.parent.name.startswith("models--"):
        return folder.name
    files = sorted(path.resolve() for pattern in ("*", "*/*") for path in folder.glob(pattern) if path.is_file())
    return xxhash.xxh3_128_hexdigest(
        repr([(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files]).encode()
    )
