"""The models of one transcriber: loaded once each, with their language detectors and their memory plan."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import torch

from asr.contract.family import Family
from asr.core.errors import OptionError
from asr.core.results import MemoryPlan, ModelInfo
from asr.core.settings import DEFAULT_DETECTOR, DEFAULT_GPU_MODEL, DEFAULT_MODEL, Settings, parse_bytes
from asr.engine.engine import Engine
from asr.loading.budget import plan_memory
from asr.loading.device import explaining_gpu_errors
from asr.loading.hub import find_model
from asr.loading.load import LoadedModel, load_model
from asr.loading.registry import short_names

Source = str | os.PathLike[str]


class Catalogue:
    """Empty until `build_engine`. Everything is by the name that the model goes by."""

    memory: MemoryPlan

    def __init__(self, model: Source | Mapping[str, Source] | None, settings: Settings) -> None:
        if model is None:
            model = DEFAULT_GPU_MODEL if settings.device == "cuda" else DEFAULT_MODEL
        self.sources = model if isinstance(model, Mapping) else {os.fspath(model): model}
        if not self.sources:
            raise OptionError("no model was named", "model")
        self.settings = settings
        self.infos: dict[str, ModelInfo] = {}
        self.families: dict[str, Family] = {}
        self.detectors: dict[str, Family | None] = {}
        self.text_models: dict[str, LoadedModel] = {}
        self._by_folder: dict[Path, LoadedModel] = {}
        self._kernels = ExitStack()

    def build_engine(self) -> Engine:
        """Load the models. This runs on the engine's thread, so that the memory profile sees the real allocator."""
        torch.set_num_threads(self.settings.thread_count)
        with explaining_gpu_errors(self.settings):
            for name, source in self.sources.items():
                self._add(name, source)
            self.memory = plan_memory(list(self._by_folder.values()), self.settings)
            kernels = {loaded.model: loaded.kernels for loaded in self._by_folder.values()}
            return Engine(kernels, self.memory.page_bytes, parse_bytes(self.settings.encoder_cache, "encoder_cache"))

    def close(self) -> None:
        self._kernels.close()

    def _add(self, name: str, source: Source) -> None:
        folder = find_model(source)
        loaded = self._load(folder)
        if not isinstance(loaded.model, Family):
            self.text_models[name] = loaded
            return
        self.families[name] = loaded.model
        self.detectors[name] = self._detector_for(loaded.model, folder)
        capabilities = loaded.model.capabilities
        self.infos[name] = ModelInfo(
            name=name,
            source=short_names().get(os.fspath(source), os.fspath(source)),
            revision=loaded.revision,
            backend=loaded.kernels.name,
            languages=capabilities.languages,
            translates=capabilities.translates,
            word_timestamps=capabilities.word_times,
        )

    def _load(self, folder: Path) -> LoadedModel:
        if folder not in self._by_folder:
            self._by_folder[folder] = load_model(folder, self.settings)
            self._kernels.callback(self._by_folder[folder].kernels.close)
        return self._by_folder[folder]

    def _detector_for(self, model: Family, folder: Path) -> Family | None:
        source = self.settings.detector
        if source is None and model.needs_detector and len(model.capabilities.languages) > 1:
            source = DEFAULT_DETECTOR
        if source is None or source.lower() == "none":
            return model if model.language_probe else None
        detector = self._load(find_model(source, beside=folder)).model
        if not (isinstance(detector, Family) and detector.language_probe):
            raise OptionError(f"the model {source} cannot tell languages, so it cannot be the detector", "detector")
        return detector
