"""The Python API: the one path that every front door takes."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from asr.alignment.plan import Text, plan_alignment
from asr.base_transcriber import BaseTranscriber, ReadAudio, Task, changed
from asr.core.errors import ModelError
from asr.core.options import Options
from asr.core.results import EngineStatus
from asr.core.settings import Settings
from asr.core.threads import Priority
from asr.diarization.diarizer import Diarizer
from asr.live.interface import LiveSettings
from asr.live.stream import LiveStream
from asr.loading.catalogue import Catalogue, Source
from asr.loading.device import with_device
from asr.loading.selections import SELECTIONS
from asr.modes.align import align, align_with_a_larger_whisper
from asr.modes.diarize import diarize
from asr.modes.live import transcribe_turn
from asr.modes.redact import check_redaction, redact
from asr.modes.transcribe import transcribe
from asr.pipeline.admission import Admission
from asr.pipeline.intake import Intake, Mode
from asr.pipeline.plan import Plan
from asr.pipeline.routing import Router
from asr.pooling.loaded import LoadedTextModel
from asr.redaction.entities import find_entities
from asr.runtime import Runtime
from asr.text.marks import Find
from asr.transcription import Transcription

_SETTINGS_THAT_CHANGE_ANSWERS = ("dtype", "exact", "detector", "aligner", "speaker_model", "segmentation_model")


class Transcriber(BaseTranscriber):
    """Loads models, and transcribes any number of recordings at once, from any thread or event loop.

    `model` is a short name, a hub id or a folder; or several, by the names that they are to go by, the first being the
    default. Without one it is auto, which chooses a model for each passage, and loads it when it is first needed.

    Keywords are fields of `Settings`. Speech models are listed in `models`. Embedders, classifiers and
    rerankers share their engine, and are used through `text_models`.
    """

    _runtime: Runtime

    def __init__(
        self,
        model: Source | Mapping[str, Source] | None = None,
        settings: Settings | None = None,
        **changes: Any,
    ) -> None:
        self.settings = with_device(changed(settings or Settings(), changes))
        self._catalogue = catalogue = Catalogue(model, self.settings)
        self._runtime = Runtime(catalogue)
        self.memory = catalogue.memory
        self.models = catalogue.infos
        self.text_models = {
            name: LoadedTextModel(self._runtime, loaded, name, os.fspath(catalogue.sources[name]))
            for name, loaded in catalogue.text_models.items()
        }
        self._admission = Admission(self.settings.max_active, self._runtime.engine.engine.limits)
        beside = Path(next(iter(catalogue.sources.values()))).expanduser()
        with_members = replace(self.memory, needed_bytes=self.memory.needed_bytes + self._runtime.on_demand.most_bytes)
        self._diarizer = Diarizer(self._runtime.client(), self.settings, with_members, beside)

    def find_entities(self, text: str) -> list[Find]:
        finding = find_entities(self._runtime.on_demand, self._runtime.client(), text, Priority.LONG)
        return self._runtime.wait(finding, is_interruptible=True)

    def download_models(self) -> list[ModelError]:
        errors = []
        for name in (name for name, model in self.models.items() if model.on_demand and name not in SELECTIONS):
            try:
                self._runtime.wait(self._runtime.on_demand.download(name), is_interruptible=True)
            except ModelError as error:
                errors.append(error)
        return errors

    @property
    def is_alive(self) -> bool:
        return self._runtime.engine.is_alive

    def status(self) -> EngineStatus:
        return self._runtime.engine.status()

    def _open(self, task: Task, read_audio: ReadAudio, temporary_files: ExitStack) -> Transcription:
        intake, mode = self._intake(task, read_audio)
        return Transcription(intake, partial(intake.segments, mode), self._runtime, temporary_files.pop_all())

    def _intake(self, task: Task, read_audio: ReadAudio) -> tuple[Intake, Mode]:
        plan, mode = self._plan_and_mode(task.model, task.options, task.text)
        if task.options.redacts:
            check_redaction(self._runtime.on_demand, plan)
            mode = partial(redact, self._runtime.on_demand, mode)
        plan.continue_from(task.earlier_text)
        resumed = None if task.checkpoint is None else (Path(task.checkpoint), self._identity(task))
        return Intake(plan, *read_audio(), task.priority, self._admission, resumed), mode

    def _live_plan(self, model: str | None, options: Options) -> Plan:
        return self._plan(model, options, is_live=True)

    def _live_stream(self, plan: Plan, settings: LiveSettings) -> LiveStream:
        return LiveStream(plan, settings, partial(transcribe_turn, self._admission))

    def _identity(self, task: Task) -> str:
        """Return a text that changes with whatever, apart from the audio, changes the models' answers."""
        settings = [getattr(self.settings, name) for name in _SETTINGS_THAT_CHANGE_ANSWERS]
        described = repr(
            (version("sayso"), self.models[task.model].revision, settings, task.options, task.earlier_text)
        )
        return hashlib.sha256(
            described.encode(errors="backslashreplace")
        ).hexdigest()  # with many hotwords, the text takes megabytes

    def _plan_and_mode(self, name: str, options: Options, text: Text | None) -> tuple[Plan, Mode]:
        if text is None:
            return self._plan(name, options), partial(diarize, self._diarizer) if options.diarize else transcribe
        aligner, scout = self._catalogue.aligners[name], self._catalogue.scouts[name]
        plan, given = plan_alignment(self._runtime.client(), name, aligner, scout, options, text)
        if name in self._catalogue.selections and not self.settings.aligner:
            return plan, partial(align_with_a_larger_whisper, self._runtime.on_demand, given)
        return plan, partial(align, given)

    def _plan(self, model: str | None, options: Options, is_live: bool = False) -> Plan:
        engine, name, catalogue = self._runtime.client(), self.speech_model(model).name, self._catalogue
        helpers = catalogue.detectors[name], catalogue.scouts[name], catalogue.word_timers[name]
        selection = catalogue.selections.get(name)
        router = Router(selection, self._runtime.on_demand, options, is_live) if selection else None
        return Plan(engine, catalogue.families, name, options, *helpers, router, may_rewrite=not self.settings.exact)
