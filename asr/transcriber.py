"""The Python API: the one path that every front door takes."""

import hashlib
import inspect
import itertools
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import partial
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar, cast, get_args

from numpy.typing import ArrayLike

from asr.alignment.plan import Text, plan_alignment
from asr.audio import Samples, as_samples
from asr.core.errors import InputError, ModelError, OptionError, SaysoError
from asr.core.options import Options
from asr.core.results import EngineStatus, ModelInfo, Transcript
from asr.core.settings import Settings
from asr.core.threads import PriorityName
from asr.diarization.diarizer import Diarizer
from asr.live.interface import LiveSettings
from asr.loading.catalogue import Catalogue, Source
from asr.loading.device import with_device
from asr.modes.align import align, align_with_a_larger_whisper
from asr.modes.diarize import diarize
from asr.modes.transcribe import transcribe
from asr.pipeline.admission import Admission
from asr.pipeline.intake import Intake, Mode
from asr.pipeline.plan import Plan
from asr.pipeline.routing import Router
from asr.pooling.text_model import TextModel
from asr.runtime import Runtime
from asr.session import LiveAudio, LiveSession
from asr.transcription import RefusedTranscription, Transcription

Audio = (
    str | os.PathLike[str] | bytes | bytearray | BinaryIO | ArrayLike | Samples | tuple[Any, Any] | Mapping[str, Any]
)
T = TypeVar("T", Options, Settings)

_SETTINGS_THAT_CHANGE_ANSWERS = ("dtype", "exact", "detector", "aligner", "speaker_model", "segmentation_model")


class Transcriber:
    """Loads models, and transcribes any number of recordings at once, from any thread or event loop.

    `model` is a short name, a hub id or a folder; or several, by the names that they are to go by, the first being the
    default. Without one it is auto, which chooses a model for each passage, and loads it when it is first needed.

    Keywords are fields of `Settings`. Speech models are listed in `models`. Embedders, classifiers and
    rerankers share their engine, and are used through `text_models`.
    """

    def __init__(
        self,
        model: Source | Mapping[str, Source] | None = None,
        settings: Settings | None = None,
        **changes: Any,
    ) -> None:
        self.settings = with_device(_changed(settings or Settings(), changes))
        self._catalogue = catalogue = Catalogue(model, self.settings)
        self._runtime = Runtime(catalogue)
        self.memory = catalogue.memory
        self.models = catalogue.infos
        self.text_models = {
            name: TextModel(self._runtime, loaded, name, os.fspath(catalogue.sources[name]))
            for name, loaded in catalogue.text_models.items()
        }
        self._admission = Admission(self.settings.max_active, self._runtime.engine.engine.limits)
        beside = Path(next(iter(catalogue.sources.values()))).expanduser()
        with_members = replace(self.memory, needed_bytes=self.memory.needed_bytes + self._runtime.on_demand.most_bytes)
        self._diarizer = Diarizer(self._runtime.client(), self.settings, with_members, beside)

    def transcribe(self, audio: Audio, options: Options | None = None, **keywords: Any) -> Transcript:
        """Return the whole transcript. The arguments are those of `stream`."""
        return self.stream(audio, options, **keywords).result()

    def align(self, audio: Audio, text: Text, options: Options | None = None, **keywords: Any) -> Transcript:
        """Return a given text with the times of its words. The other arguments are those of `stream`.

        `text` is a `Transcript`, or plain text, SRT, WebVTT or JSON: as a str, as a file's bytes, or by a `Path`.
        """
        return self.stream(audio, options, text=text, **keywords).result()

    def stream(
        self,
        audio: Audio,
        options: Options | None = None,
        *,
        model: str | None = None,
        name: str | None = None,
        sample_rate: int | None = None,
        earlier_text: str = "",
        text: Text | None = None,
        priority: PriorityName | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        **changes: Any,
    ) -> Transcription:
        """Return the segments as they become final. Other keywords are fields of `Options`, and are checked at once.

        `audio` is a file's path, bytes or binary stream, or an array or tensor of samples at `sample_rate`, which
        is 16 kHz unless given. An `(array, rate)` pair and Hugging Face's audio dict bring their own rate.
        `earlier_text` is what was said just before, for a model that can be shown it. `name` is what messages call the
        audio. By default, a recording's priority follows from its length. A `text` is aligned, as by `align`.

        `checkpoint` names a file in which a recording of over a minute keeps its progress. A later call with the same
        audio, options and model resumes from it. Delete it once the transcript is saved.
        """
        model = self.speech_model(model).name
        if priority and priority.lower() not in get_args(PriorityName):
            raise OptionError(f"priority must be live, short, long or job, not {priority!r}", "priority")
        options = _changed(options or Options(), changes)
        if options.diarize and self.models[model].word_timestamps:  # speakers are given to words by their times
            options = replace(options, word_timestamps=True)
        plan, mode = self._plan_and_mode(model, options, text)
        plan.continue_from(earlier_text)
        with ExitStack() as temporary_files:
            source, name = _as_source(audio, name, sample_rate, temporary_files)
            priority = cast(PriorityName, priority.lower()) if priority else None
            resumed = None if checkpoint is None else (Path(checkpoint), self._identity(model, options, earlier_text))
            intake = Intake(plan, source, name, priority, self._admission, resumed)
            return Transcription(intake, mode, self._runtime, temporary_files.pop_all())

    def live(
        self,
        audio: LiveAudio | None = None,
        options: Options | None = None,
        *,
        model: str | None = None,
        sample_rate: int | None = None,
        settings: LiveSettings | None = None,
        **changes: Any,
    ) -> LiveSession:
        """Return a session that gives words while they are spoken. Other keywords are fields of `Options`.

        `audio` is an iterable or async iterable of chunks, as `LiveSession.feed` takes them. Or it is a binary stream
        of a container, or with `sample_rate` of 16-bit mono PCM. Without it, the caller feeds the session.
        """
        options = _changed(options or Options(), changes)
        make_plan = partial(self._plan, is_live=True)
        return LiveSession(self._runtime, self._admission, make_plan, audio, options, model, sample_rate, settings)

    def transcribe_many(
        self, audios: Iterable[Audio], options: Options | Iterable[Options] | None = None, **keywords: Any
    ) -> Generator[Transcription]:
        """Yield a `Transcription` for each recording, in order, while the next ones are already being transcribed.

        `options` are for all recordings, or one for each. Keywords are those of `stream`. A recording's error is raised
        when its own transcription is read, so the others go on.
        """
        if isinstance(audios, str | bytes | bytearray | os.PathLike):
            raise OptionError("transcribe_many takes a list of recordings; give one to transcribe", "audios")
        if isinstance(options, Mapping):
            raise OptionError("options must be an Options or a list of them, not a dict", "options")
        _check_names(Options, keywords.keys() - inspect.signature(self.stream).parameters.keys())
        is_shared = options is None or isinstance(options, Options)
        each_options: Any = itertools.repeat(options) if is_shared else options
        started: deque[Transcription] = deque()
        try:
            for audio, own_options in zip(audios, each_options, strict=not is_shared):
                try:
                    started.append(self.stream(audio, own_options, **keywords).start())
                except SaysoError as error:
                    started.append(RefusedTranscription(error, self._runtime))
                if len(started) >= self.settings.max_active:
                    yield started.popleft()
            while started:
                yield started.popleft()
        finally:
            for transcription in started:
                transcription.abandon()

    def speech_model(self, name: str | None = None) -> ModelInfo:
        """Return the loaded model of this name, or else the default, provided that it can transcribe."""
        name = name or next(iter(self.models or self.text_models))
        if name in self.text_models:
            raise OptionError(f"the model {name!r} reads text, and cannot transcribe", "model")
        if name not in self.models:
            raise OptionError(
                f"the model {name!r} is not loaded, only {', '.join(self.models or self.text_models)}", "model"
            )
        return self.models[name]

    def download_models(self) -> list[ModelError]:
        """Fetch the models that load on demand, so that no recording has to. Returns why any could not be."""
        errors = []
        for name in (name for name, model in self.models.items() if model.on_demand):
            try:
                self._runtime.wait(self._runtime.on_demand.download(name), is_interruptible=True)
            except ModelError as error:
                errors.append(error)
        return errors

    @property
    def is_alive(self) -> bool:
        """Whether the engine still runs. Unlike `status`, this counts no pages."""
        return self._runtime.engine.is_alive

    def status(self) -> EngineStatus:
        return self._runtime.engine.status()

    def close(self) -> None:
        self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _identity(self, model: str, options: Options, earlier_text: str) -> str:
        """Return a text that changes with whatever, apart from the audio, changes the models' answers."""
        settings = [getattr(self.settings, name) for name in _SETTINGS_THAT_CHANGE_ANSWERS]
        described = repr((version("sayso"), self.models[model].revision, settings, options, earlier_text))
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


def _check_names(kind: type, names: Iterable[str]) -> None:
    for name in {*names} - {field.name for field in fields(kind)}:
        raise OptionError(f"{name!r} is not one of the {kind.__name__}", name)


def _changed(original: T, changes: dict[str, Any]) -> T:
    _check_names(type(original), changes)
    return replace(original, **changes) if changes else original


def _as_source(
    audio: Any, name: str | None, sample_rate: int | None, temporary_files: ExitStack
) -> tuple[Path | Samples, str | None]:
    """Return the audio as a file or as checked samples, and the name that messages are to call it."""
    if isinstance(audio, Mapping) and audio.get("array") is None and (audio.get("bytes") or audio.get("path")):
        audio = audio.get("bytes") or audio["path"]  # Hugging Face's dict, not yet decoded
    if not (isinstance(audio, str | os.PathLike | bytes | bytearray) or hasattr(audio, "read")):
        return as_samples(audio, sample_rate, name or "the array"), name
    if sample_rate is not None:
        raise OptionError("sample_rate is for arrays; a file states its own rate", "sample_rate")
    if isinstance(audio, str | os.PathLike):
        if os.path.exists(audio) and Path(audio).is_fifo():  # it can be read only once
            with open(audio, "rb") as pipe:
                return _as_source(pipe, name, None, temporary_files)
        return Path(audio), name
    stream = BytesIO(audio) if isinstance(audio, bytes | bytearray) else audio
    # Some containers keep their index at the end, so a stream goes to disk first.
    path = Path(temporary_files.enter_context(tempfile.TemporaryDirectory(prefix="sayso-"))) / "audio"
    name = name or str(getattr(stream, "name", "the audio"))
    try:
        with path.open("wb") as file:
            shutil.copyfileobj(stream, file)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name}: it must be open for reading in binary mode ({error})") from error
    return path, name
