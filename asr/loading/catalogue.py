"""The models of one transcriber: loaded once each, with their language detectors, aligners and memory plan."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from asr.contract.ctc import CtcFamily
from asr.contract.family import Capabilities, Family, Instruction
from asr.contract.model import Model
from asr.core.errors import ModelError, OptionError
from asr.core.results import MemoryPlan, ModelInfo
from asr.core.settings import DEFAULT_ALIGNER, DEFAULT_DETECTOR, DEFAULT_MODEL, NAME_CLASSIFIER, Settings, parse_bytes
from asr.engine.engine import Engine
from asr.kernels.reference import Kernels
from asr.loading.budget import plan_memory
from asr.loading.checkpoints import revision_of
from asr.loading.cpu_kernels import torch_threads
from asr.loading.device import explaining_gpu_errors
from asr.loading.hub import HubAccess, find_model
from asr.loading.load import LoadedModel, load_model
from asr.loading.registry import published_capabilities, short_names
from asr.loading.selections import LEADS, SELECTIONS, Selection, selection_name

log = logging.getLogger("sayso")

Source = str | os.PathLike[str]


class Aligner(NamedTuple):
    """A model that can time a given text."""

    name: str
    model: Family


def _can_align(model: Model | None) -> bool:
    has_probe = isinstance(model, Family) and model.alignment_probe(Instruction(language=None)) is not None
    return has_probe or isinstance(model, CtcFamily)


def _can_scout(model: Family | None) -> bool:
    return bool(model and model.language_probe and model.language_probe.row_samples)


class Catalogue:
    """Empty until `build_engine`. Everything is by the name that the model goes by."""

    memory: MemoryPlan

    def __init__(self, model: Source | Mapping[str, Source] | None, settings: Settings) -> None:
        model = DEFAULT_MODEL if model is None else model
        self.sources = model if isinstance(model, Mapping) else {os.fspath(model): model}
        if not self.sources:
            raise OptionError("no model was named", "model")
        self.settings = settings
        self.infos: dict[str, ModelInfo] = {}
        self.families: dict[str, Family] = {}
        self.detectors: dict[str, Family | None] = {}
        self.scouts: dict[str, Family | None] = {}  # which find where the language changes within a window
        self.aligners: dict[str, Aligner | None] = {}  # for a given text
        self.word_timers: dict[str, Family | None] = {}  # the aligner, where it also times the model's own words
        self.text_models: dict[str, LoadedModel] = {}
        self.selections: dict[str, Selection] = {}  # whose entries above are those of their lead
        self.permanent: dict[str, Model] = {}  # those that could load on demand, but are loaded from the start
        self.beside: Path | None = None  # a folder that exported members lie beside
        self._by_folder: dict[Path, LoadedModel] = {}
        self._kernels = ExitStack()

    def build_engine(self) -> Engine:
        """Load the models. This runs on the engine's thread, so that the memory profile sees the real allocator."""
        torch.set_num_threads(torch_threads(self.settings.thread_count))
        with explaining_gpu_errors(self.settings):
            for name, source in self.sources.items():
                if selection := selection_name(source):
                    self._add_selection(name, selection, Path(source).expanduser())
                else:
                    self._add(name, source, find_model(source))
                    if not self.beside and Path(source).expanduser().is_dir():
                        self.beside = Path(source).expanduser()
            self._list_best()
            self._list_members()
            self.memory = plan_memory(list(self._by_folder.values()), self.settings)
            kernels = {loaded.model: loaded.kernels for loaded in self._by_folder.values()}
            return Engine(kernels, self.memory.page_bytes, parse_bytes(self.settings.encoder_cache, "encoder_cache"))

    def close(self) -> None:
        self._kernels.close()

    @property
    def loaded_models(self) -> list[Model]:
        return [loaded.model for loaded in self._by_folder.values()]

    @property
    def kernels(self) -> Kernels:
        """Those of a selection's lead, or else of the first model. What loads on demand shares their threads."""
        loaded = list(self._by_folder.values())
        return next((each for each in loaded if each.model in self.permanent.values()), loaded[0]).kernels

    def _add_selection(self, name: str, source: str, path: Path) -> None:
        self.beside = path if path.is_dir() else self.beside
        lead, folder = self._find_lead()
        self._add(name, lead, folder)
        if lead not in LEADS:  # with no Whisper to tell languages, it is the only model
            return
        self.permanent[lead] = self.families[name]
        selection = SELECTIONS[source]
        if self.settings.device == "cuda":
            selection = selection.on_gpu(self._load_member)
        self.selections[name] = selection = selection.with_lead(lead)
        self.infos[name] = self._describe(name, source, "+".join(SELECTIONS[source].members), selection.capabilities)

    def _load_member(self, name: str) -> bool:
        """Load it now. Returns False if it is not at hand and cannot be downloaded."""
        try:
            folder = find_model(name, self.beside)
        except ModelError as error:
            log.warning("warning: other models will stand in, because %s", error)
            return False
        self._load(folder)
        return True

    def _find_lead(self) -> tuple[str, Path]:
        try:
            return LEADS[0], find_model(LEADS[0], self.beside)
        except ModelError as error:
            for name in (*LEADS, "parakeet"):
                if folder := self._at_hand(name):
                    log.warning("warning: using the model %s, which is at hand, because %s", name, error)
                    return name, folder
            raise

    def _list_best(self) -> None:
        """Let `best` be asked for beside `auto`, whose members it shares. A GPU would have to load one more."""
        if "auto" in self.selections and "best" not in self.sources and self.settings.device != "cuda":
            self._share_lead("best", "auto", replace(self.selections["auto"], voters=SELECTIONS["best"].voters))
            self.infos["best"] = replace(self.infos["auto"], name="best", source="best", on_demand=True)

    def _share_lead(self, name: str, owner: str, selection: Selection) -> None:
        self.selections[name] = selection
        for table in (self.families, self.detectors, self.scouts, self.aligners, self.word_timers):
            table[name] = table[owner]  # type: ignore[assignment]

    def _list_members(self) -> None:
        """Let each member of a selection be asked for by its own name, unless another model has that."""
        for owner, selection in list(self.selections.items()):
            for name in selection.members:
                folder = self._at_hand(name)
                if folder in self._by_folder:
                    self.permanent[name] = self._by_folder[folder].model
                if name not in self.infos and name not in self.text_models:
                    self._share_lead(name, owner, Selection((name,), (name,)))
                    revision, can = revision_of(folder) if folder else "", published_capabilities()[name]
                    self.infos[name] = replace(self._describe(name, short_names()[name], revision, can), on_demand=True)

    def _at_hand(self, name: str) -> Path | None:
        try:
            return find_model(name, self.beside, HubAccess(local_files_only=True))
        except ModelError:
            return None

    def _describe(self, name: str, source: str, revision: str, can: Capabilities) -> ModelInfo:
        return ModelInfo(
            name=name,
            source=source,
            revision=revision,
            backend=self.kernels.name,
            languages=can.languages,
            translates=can.translates,
            translates_english_to=can.translates_english_to,
            word_timestamps=True,
        )

    def _add(self, name: str, source: Source, folder: Path) -> None:
        loaded = self._load(folder)
        if not isinstance(loaded.model, Family):
            self.text_models[name] = loaded
            if source == NAME_CLASSIFIER:
                self.permanent[NAME_CLASSIFIER] = loaded.model
            return
        self.families[name] = loaded.model
        self.detectors[name] = self._detector_for(loaded.model, folder)
        self.scouts[name] = self._scout_for(name, folder)
        self.aligners[name] = aligner = self._aligner_for(name, folder)
        capabilities = loaded.model.capabilities
        is_wanted = self.settings.aligner is not None or not capabilities.word_times
        self.word_timers[name] = aligner.model if aligner and aligner.model is not loaded.model and is_wanted else None
        self.infos[name] = ModelInfo(
            name=name,
            source=short_names().get(os.fspath(source), os.fspath(source)),
            revision=loaded.revision,
            backend=loaded.kernels.name,
            languages=capabilities.languages,
            translates=capabilities.translates,
            translates_english_to=capabilities.translates_english_to,
            word_timestamps=capabilities.word_times or aligner is not None,
        )

    def _load(self, folder: Path) -> LoadedModel:
        if folder not in self._by_folder:
            first = next((loaded.kernels for loaded in self._by_folder.values()), None)
            self._by_folder[folder] = load_model(folder, self.settings, first)
            self._kernels.callback(self._by_folder[folder].kernels.close)
        return self._by_folder[folder]

    def _detector_for(self, model: Family, folder: Path) -> Family | None:
        source = self.settings.detector
        if source is None and model.needs_detector and len(model.capabilities.languages) > 1:
            return self._default_helper(folder, "cannot tell the language")
        if source is None or source.lower() == "none":
            return model if model.language_probe else None
        detector = self._load(find_model(source, beside=folder)).model
        if not (isinstance(detector, Family) and detector.language_probe):
            raise OptionError(f"the model {source} cannot tell languages, so it cannot be the detector", "detector")
        return detector

    def _scout_for(self, name: str, folder: Path) -> Family | None:
        """Return the model's detector if that can scout, or else the default one, unless the settings want none."""
        detector, can = self.detectors[name], self.families[name].capabilities
        if _can_scout(detector):
            return detector
        is_refused = (self.settings.detector or "").lower() == "none"
        if not detector or is_refused or can.default_language or len(can.languages) == 1 or not can.transcribes:
            return None
        scout = self._default_helper(folder, "is slow to follow the language")
        return scout if _can_scout(scout) else None

    def _default_helper(self, folder: Path, otherwise: str) -> Family | None:
        """Return the default detector, or None on a machine that has no network, which can still transcribe."""
        try:
            helper = self._load(find_model(DEFAULT_DETECTOR, beside=folder)).model
        except ModelError as error:
            log.warning("Without %s, the model %s: %s", DEFAULT_DETECTOR, otherwise, error)
            return None
        return helper if isinstance(helper, Family) and helper.language_probe else None

    def _aligner_for(self, name: str, folder: Path) -> Aligner | None:
        """Return the aligner of the settings, or one that is loaded anyway. A model with no word times gets one."""
        source, model, detector = self.settings.aligner, self.families[name], self.detectors[name]
        if source and source.lower() != "none":
            return self._load_aligner(source, find_model(source, beside=folder))
        if _can_align(model):
            return Aligner(name, model)
        if source:
            return None
        if detector and _can_align(detector):
            return Aligner(self.settings.detector or DEFAULT_DETECTOR, detector)
        if model.capabilities.word_times or not model.capabilities.transcribes:
            return None
        try:
            default_folder = find_model(DEFAULT_ALIGNER, beside=folder)
        except ModelError as error:  # a machine with no network can still transcribe
            log.warning("The model %s has no aligner, and so no word times: %s", name, error)
            return None
        return self._load_aligner(DEFAULT_ALIGNER, default_folder)

    def _load_aligner(self, source: str, folder: Path) -> Aligner:
        model = self._load(folder).model
        if not (isinstance(model, Family) and _can_align(model)):
            raise OptionError(f"the model {source} cannot be the aligner: use a wav2vec2 CTC or a Whisper", "aligner")
        return Aligner(source, model)
