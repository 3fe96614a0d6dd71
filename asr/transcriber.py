"""The Python API: the one path that every front door takes."""

import asyncio
import os
import shutil
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self, TypeVar

import numpy as np
import torch

from asr.contract.family import Family
from asr.core.errors import InputError, OptionError, SaysoError
from asr.core.options import Options
from asr.core.results import EngineStatus, MemoryPlan, ModelInfo, Transcript
from asr.core.settings import DEFAULT_DETECTOR, DEFAULT_GPU_MODEL, DEFAULT_MODEL, Settings, parse_bytes
from asr.engine.engine import Engine, EngineThread
from asr.engine.requests import Priority
from asr.loading.budget import plan_memory
from asr.loading.device import on_best_device
from asr.loading.hub import find_model
from asr.loading.load import LoadedModel, load_model
from asr.loading.registry import short_names
from asr.pipeline.channel import DECODING_WINDOWS
from asr.pipeline.run import Run
from asr.pipeline.task import Task
from asr.pooling.text_model import TextModel
from asr.transcription import Transcription

Audio = str | os.PathLike[str] | bytes | BinaryIO | np.ndarray
Source = str | os.PathLike[str]
T = TypeVar("T", Options, Settings)


class Transcriber:
    """Loads models, and transcribes any number of recordings at once, from any thread or event loop.

    `model` is a short name, a hub id or a folder; or several, by the names that they are to go by, the first being the
    default. Without one, it is Whisper small on a CPU and turbo on a GPU.

    Keywords are fields of `Settings`. Speech models are listed in `models`. Embedders, classifiers and
    rerankers share their engine, and are used through `text_models`.
    """

    memory: MemoryPlan

    def __init__(
        self,
        model: Source | Mapping[str, Source] | None = None,
        settings: Settings | None = None,
        **changes: Any,
    ) -> None:
        self.settings = _changed(settings or Settings(), changes)
        self.models: dict[str, ModelInfo] = {}
        self._families: dict[str, Family] = {}
        self._detectors: dict[str, Family | None] = {}
        self._loaded: dict[Path, LoadedModel] = {}
        self._pooling: dict[str, LoadedModel] = {}
        self._resources = ExitStack()
        with self._resources:
            self._engine = EngineThread(partial(on_best_device, self.settings, partial(self._build_engine, model)))
            self._resources.callback(self._engine.close)
            self.text_models = {
                name: TextModel(self._engine, loaded, name, os.fspath(self._sources[name]))
                for name, loaded in self._pooling.items()
            }
            self._start_loop()
            self._resources = self._resources.pop_all()

    def transcribe(self, audio: Audio, options: Options | None = None, **keywords: Any) -> Transcript:
        """The whole transcript. The arguments are those of `stream`."""
        return self.stream(audio, options, **keywords).result()

    def stream(
        self,
        audio: Audio,
        options: Options | None = None,
        *,
        model: str | None = None,
        name: str | None = None,
        priority: Literal["live", "short", "long", "job"] | None = None,
        **changes: Any,
    ) -> Transcription:
        """Segments as they become final. Other keywords are fields of `Options`, and are checked at once.

        `audio` is a file's path, bytes or binary stream, or 16 kHz samples shaped [samples] or [channels, samples].
        `name` is what messages call it. By default, a recording's priority follows from its length.
        """
        model = self.speech_model(model).name
        if priority and priority.upper() not in Priority.__members__:
            raise OptionError(f"priority must be live, short, long or job, not {priority!r}", "priority")
        if self._loop.is_closed():
            raise SaysoError("the transcriber has been closed")
        task = Task(
            self._engine, self._families, model, self._detectors[model], _changed(options or Options(), changes)
        )
        with ExitStack() as temporary_files:
            source, name = _as_source(audio, name, temporary_files)
            run = Run(task, source, name, Priority[priority.upper()] if priority else None, self._seats)
            return Transcription(run, self._loop, temporary_files.pop_all())

    def speech_model(self, name: str | None = None) -> ModelInfo:
        """The loaded model of this name, or else the default, provided that it can transcribe."""
        name = name or next(iter(self.models or self.text_models))
        if name in self.text_models:
            raise OptionError(f"the model {name!r} reads text, and cannot transcribe", "model")
        if name not in self.models:
            raise OptionError(
                f"the model {name!r} is not loaded, only {', '.join(self.models or self.text_models)}", "model"
            )
        return self.models[name]

    def status(self) -> EngineStatus:
        return self._engine.status()

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _build_engine(self, model: Source | Mapping[str, Source] | None, settings: Settings) -> Engine:
        """Runs on the engine's thread, so that the memory profile sees the allocator that the real steps use."""
        self.settings = settings
        for made in (self.models, self._families, self._detectors, self._loaded, self._pooling):
            made.clear()  # of an attempt on a GPU
        if model is None:
            model = DEFAULT_GPU_MODEL if settings.device == "cuda" else DEFAULT_MODEL
        self._sources = sources = model if isinstance(model, Mapping) else {os.fspath(model): model}
        if not sources:
            raise OptionError("no model was named", "model")
        torch.set_num_threads(self.settings.thread_count)
        for name, source in sources.items():
            folder = find_model(os.fspath(source))
            loaded = self._load(folder)
            if not isinstance(loaded.model, Family):
                self._pooling[name] = loaded
                continue
            self._families[name], can = loaded.model, loaded.model.abilities
            self._detectors[name] = self._detector_for(loaded.model, folder)
            self.models[name] = ModelInfo(
                name=name,
                source=short_names().get(os.fspath(source), os.fspath(source)),
                revision=loaded.revision,
                backend=loaded.kernels.name,
                languages=can.languages,
                translates=can.translates,
                word_timestamps=can.word_times,
            )
        self.memory = plan_memory(list(self._loaded.values()), self.settings)
        kernels = {loaded.model: loaded.kernels for loaded in self._loaded.values()}
        return Engine(kernels, self.memory.page_bytes, parse_bytes(self.settings.encoder_cache, "encoder_cache"))

    def _load(self, folder: Path) -> LoadedModel:
        if folder not in self._loaded:
            self._loaded[folder] = load_model(folder, self.settings)
            self._resources.callback(self._loaded[folder].kernels.close)
        return self._loaded[folder]

    def _detector_for(self, model: Family, folder: Path) -> Family | None:
        source = self.settings.detector
        if source is None and model.needs_detector:
            source = DEFAULT_DETECTOR
        if source is None or source.lower() == "none":
            return model if model.language_probe else None
        detector = self._load(find_model(source, beside=folder)).model
        if not (isinstance(detector, Family) and detector.language_probe):
            raise OptionError(f"the model {source} cannot tell languages, so it cannot be the detector", "detector")
        return detector

    def _start_loop(self) -> None:
        """The pipeline has an event loop of its own, and a bounded pool for decoding audio."""
        self._loop = asyncio.new_event_loop()
        windows = self._engine.engine.limits.sequences if self.settings.device == "cuda" else DECODING_WINDOWS
        self._seats = {priority: asyncio.Semaphore(windows) for priority in Priority}
        pool = ThreadPoolExecutor(max(2, self.settings.thread_count), "sayso-audio")
        self._loop.set_default_executor(pool)
        thread = threading.Thread(target=self._loop.run_forever, name="sayso-pipeline", daemon=True)
        thread.start()

        def stop() -> None:
            asyncio.run_coroutine_threadsafe(_cancel_other_tasks(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            thread.join()
            self._loop.close()
            pool.shutdown()

        self._resources.callback(stop)


async def _cancel_other_tasks() -> None:
    while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _changed(original: T, changes: dict[str, Any]) -> T:
    for name in changes.keys() - {field.name for field in fields(original)}:
        raise OptionError(f"{name!r} is not one of the {type(original).__name__}", name)
    return replace(original, **changes) if changes else original


def _as_source(audio: Audio, name: str | None, temporary_files: ExitStack) -> tuple[Path | np.ndarray, str | None]:
    if isinstance(audio, np.ndarray):
        return audio, name
    if isinstance(audio, str | os.PathLike):
        if os.path.exists(audio) and Path(audio).is_fifo():  # it can be read only once
            with open(audio, "rb") as pipe:
                return _as_source(pipe, name, temporary_files)
        return Path(audio), name
    stream = BytesIO(audio) if isinstance(audio, bytes) else audio
    if not hasattr(stream, "read"):
        raise InputError(f"audio must be a path, bytes, a binary file or a NumPy array, not {type(audio).__name__}")
    # Some containers keep their index at the end, so a stream goes to disk first.
    path = Path(temporary_files.enter_context(tempfile.TemporaryDirectory(prefix="sayso-"))) / "audio"
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return path, name or str(getattr(stream, "name", "the audio"))
