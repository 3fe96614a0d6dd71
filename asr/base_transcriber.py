"""A transcriber's methods, whether its engine is in this process or in others. This needs no torch."""

import inspect
import itertools
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self, TypeVar, cast, get_args

from numpy.typing import ArrayLike

from asr.audio import Samples, as_samples
from asr.core.errors import InputError, ModelError, OptionError, SaysoError
from asr.core.loop import LoopThread
from asr.core.options import Options
from asr.core.results import EngineStatus, MemoryPlan, ModelInfo, Transcript
from asr.core.settings import Settings
from asr.core.threads import PriorityName
from asr.live.interface import LiveSettings
from asr.pooling.text_model import TextModel
from asr.session import LiveAudio, LiveSession
from asr.text.marks import Find
from asr.transcription import RefusedTranscription, Transcription

Audio = (
    str | os.PathLike[str] | bytes | bytearray | BinaryIO | ArrayLike | Samples | tuple[Any, Any] | Mapping[str, Any]
)
NamedAudio = tuple[Path | Samples, str | None]  # with what messages call it
ReadAudio = Callable[[], NamedAudio]
Text = str | bytes | os.PathLike[str] | Transcript
R = TypeVar("R")
T = TypeVar("T", Options, Settings)


class Task(NamedTuple):
    """What is asked of one recording. The fields are the arguments of `stream`."""

    model: str
    options: Options
    earlier_text: str
    text: Text | None
    priority: PriorityName | None
    checkpoint: str | os.PathLike[str] | None


class BaseTranscriber(ABC):
    """What a `Transcriber` and `Engines` have in common."""

    engines = 1
    settings: Settings
    memory: MemoryPlan
    models: dict[str, ModelInfo]
    text_models: dict[str, TextModel]
    _runtime: LoopThread

    def transcribe(self, audio: Audio, options: Options | None = None, **keywords: Any) -> Transcript:
        """Return the whole transcript. The arguments are those of `stream`."""
        return self.stream(audio, options, **keywords).result()

    def align(self, audio: Audio, text: Text, options: Options | None = None, **keywords: Any) -> Transcript:
        """Return a given text with the times of its words. The other arguments are those of `stream`.

        `text` is a `Transcript`, or plain text, subtitles or JSON: as a str, as a file's bytes, or by a `Path`.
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
        audio, options and model resumes from it. Delete it once the transcript is saved. It would spell what is
        redacted, so then none is kept.
        """
        model = self.speech_model(model).name
        if priority and priority.lower() not in get_args(PriorityName):
            raise OptionError(f"priority must be live, short, long or job, not {priority!r}", "priority")
        options = changed(options or Options(), changes)
        # Speakers are given to words by their times, and redacted words are silenced by them.
        if (options.diarize or options.redacts) and self.models[model].word_timestamps:
            options = replace(options, word_timestamps=True)
        priority = cast(PriorityName, priority.lower()) if priority else None
        task = Task(model, options, earlier_text, text, priority, None if options.redacts else checkpoint)
        with ExitStack() as temporary_files:
            return self._open(task, partial(_as_source, audio, name, sample_rate, temporary_files), temporary_files)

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
        options = changed(options or Options(), changes)
        return LiveSession(
            self._runtime, self._live_plan, self._live_stream, audio, options, model, sample_rate, settings
        )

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

    def run_beside_engine(self, function: Callable[..., R], *arguments: Any) -> R:
        """Call a function in an engine's process: for native code that a stranger's file might crash."""
        return function(*arguments)

    @abstractmethod
    def find_entities(self, text: str) -> list[Find]:
        """Return where an English text names people, places and organisations, for `asr.redact`."""

    @abstractmethod
    def download_models(self) -> list[ModelError]:
        """Fetch the models that load on demand, so that no recording has to. Returns why any could not be."""

    @property
    @abstractmethod
    def is_alive(self) -> bool:
        """Whether it can still transcribe. Unlike `status`, this counts no pages."""

    @abstractmethod
    def status(self) -> EngineStatus: ...

    def close(self) -> None:
        self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def _open(self, task: Task, read_audio: ReadAudio, temporary_files: ExitStack) -> Transcription:
        """Check the task against its model, and return its transcription, which takes over the files."""

    @abstractmethod
    def _live_plan(self, model: str | None, options: Options) -> Any:
        """Check a live session's options. What it returns has `warnings`, and is for `_live_stream`."""

    @abstractmethod
    def _live_stream(self, plan: Any, settings: LiveSettings) -> Any:
        """Return a `LiveStream`, or what stands for one."""


def _check_names(kind: type, names: Iterable[str]) -> None:
    for name in {*names} - {field.name for field in fields(kind)}:
        raise OptionError(f"{name!r} is not one of the {kind.__name__}", name)


def changed(original: T, changes: dict[str, Any]) -> T:
    _check_names(type(original), changes)
    return replace(original, **changes) if changes else original


def _as_source(audio: Any, name: str | None, sample_rate: int | None, temporary_files: ExitStack) -> NamedAudio:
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
