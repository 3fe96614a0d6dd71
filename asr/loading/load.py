"""Loading a model onto the back end that suits it, through the disk cache."""

import json
import logging
import platform
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch

from asr.contract.family import Family
from asr.contract.model import Model
from asr.core.errors import ModelError
from asr.core.settings import Settings
from asr.engine.profile import has_lost_timestamps, measure_working_bytes
from asr.kernels.reference import Kernels
from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.loading import sharing
from asr.loading.checkpoints import open_checkpoint, revision_of
from asr.loading.cpu_kernels import open_kernels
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


class Trial(NamedTuple):
    """What only running a model can tell."""

    working_bytes: int
    has_lost_timestamps: bool


@torch.inference_mode()
def load_model(location: Path, settings: Settings, beside: Kernels | None = None) -> LoadedModel:
    """Load a model onto the CPU, or onto a GPU if the settings call for one. `beside` is as for `open_kernels`."""
    checkpoint = open_checkpoint(location)
    family = family_of(checkpoint)
    if settings.required_device == "cuda":
        # Nothing is kept on disk: there is little to prepare, and the profile run is also the device's trial.
        kernels = gpu_kernels_for(family, settings)
        model = _build(family, Weights(checkpoint, kernels, {}), not settings.exact)
        return _loaded(model, kernels, revision_of(location), _try_out(model, kernels))
    kernels = _cpu_kernels_for(family, checkpoint, settings, beside)
    try:
        revision = revision_of(location)
        key, version = _cache_key(location, kernels, settings)
        model = _build_cached(family, checkpoint, kernels, not settings.exact, Entry("weights", *key, version=version))
        version += code_version("engine", "sampling", "loading")
        profile = Entry("profiles", *key, settings.thread_count, platform.machine(), version=version)
        if (stored := profile.read()) is not None:
            return _loaded(model, kernels, revision, Trial(*json.loads(stored)))
        trial = _try_out(model, kernels)
        profile.write(json.dumps(trial).encode())
        return _loaded(model, kernels, revision, trial)
    except BaseException:
        kernels.close()
        raise


@torch.inference_mode()
def load_published(location: Path, settings: Settings, beside: Kernels) -> tuple[Model, Kernels]:
    """Load a model whose needs are known, on the CPU. It runs no step, so the engine may go on using the threads."""
    checkpoint = open_checkpoint(location)
    family = family_of(checkpoint)
    kernels = _cpu_kernels_for(family, checkpoint, settings, beside)
    key, version = _cache_key(location, kernels, settings)
    model = _build_cached(family, checkpoint, kernels, not settings.exact, Entry("weights", *key, version=version))
    model.revision = revision_of(location)
    return model, kernels


def _cpu_kernels_for(
    family: type[Model], checkpoint: Checkpoint, settings: Settings, beside: Kernels | None
) -> Kernels:
    is_required = settings.dtype == "int8"
    is_default = settings.dtype == "auto" and not settings.exact and family.suits_int8(checkpoint)
    return open_kernels(is_required or is_default, settings.thread_count, is_required, beside)


def _cache_key(location: Path, kernels: Kernels, settings: Settings) -> tuple[tuple[object, ...], str]:
    """Return which prepared weights these are, and the version of all that they are made from."""
    version = revision_of(location) + code_version("kernels", "layers", "features", "models", "loading/layouts")
    return (location.resolve(), kernels.name, settings.exact), version


def _try_out(model: Model, kernels: Kernels) -> Trial:
    return Trial(measure_working_bytes(model, kernels), has_lost_timestamps(model, kernels))


def _loaded(model: Model, kernels: Kernels, revision: str, trial: Trial) -> LoadedModel:
    if trial.has_lost_timestamps and isinstance(model, Family):
        log.info("This model was trained without timestamps, so its segments are timed by the pauses")
        model.capabilities = replace(model.capabilities, timestamps=False)
    model.revision = revision
    return LoadedModel(model, kernels, revision, trial.working_bytes)


def _build(family: type[Model], weights: Weights, sparse_padding: bool) -> Model:
    try:
        return family(weights, sparse_padding)
    except KeyError as error:
        raise ModelError(f"the configuration in {weights.checkpoint.folder} lacks {error}") from error


def _build_cached(
    family: type[Model], checkpoint: Checkpoint, kernels: Kernels, sparse_padding: bool, entry: Entry
) -> Model:
    def build(prepared: dict[str, torch.Tensor]) -> Model:
        was_cached = bool(prepared)
        model = _build(family, Weights(checkpoint, kernels, prepared), sparse_padding)
        if prepared and not was_cached:
            entry.write_tensors(prepared)
        return model

    prepared = entry.read_tensors()
    if not prepared and kernels.quantised and sharing.engines() > 1:  # one prepares the file, and all of them map it
        with sharing.taking_turns(entry.path):
            if not entry.read_tensors():
                build({})
        prepared = entry.read_tensors()
    return build(prepared)
