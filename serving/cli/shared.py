"""The flags and the start-up that the commands share."""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from asr import SUBTITLE_FORMATS, MemoryBudgetError, Options, Settings, SubtitleStyle
from asr.startup import importing, reading_weights_ahead
from asr.utils import check_fields, check_range
from serving.cli.interrupts import leaving_on_interrupt
from serving.urls import without_secrets

if TYPE_CHECKING:
    from asr import BaseTranscriber, Transcriber


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """Worker settings.

    Parameters
    ----------
    engines
        Worker processes, each with its own cores or card. One that dies is replaced. The default is one for each GPU,
        or for every four threads, or two in a batch. They share --threads, and on a CPU
        --memory-budget.
    unload_after
        Seconds with no work, after which the models leave memory until they are needed.
    """

    engines: int | None = None
    unload_after: float | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        check_range("engines", self.engines, 1, 256)
        check_range("unload_after", self.unload_after, 0, 10**7, above=True)


# Each field of these dataclasses becomes a flag, with its docstring entry as help.
SettingFlags = Annotated[Settings | None, Parameter(name="*", group="Engine")]
WorkerFlags = Annotated[WorkerSettings | None, Parameter(name="*", group="Workers")]
OptionFlags = Annotated[Options | None, Parameter(name="*", group="Transcription")]
StyleFlags = Annotated[SubtitleStyle | None, Parameter(name="*", group="Subtitles")]
HotwordsFile = Annotated[
    Path | None, Parameter(group="Transcription", help="A text or CSV file with one hotword or phrase on each line.")
]


def report(message: object) -> None:
    """Print one line on standard error."""
    print(without_secrets(" ".join(str(message).split())), file=sys.stderr, flush=True)


def open_transcriber(models: str | Mapping[str, str] | None, settings: Settings | None) -> "Transcriber":
    """Load the models, and name each one on standard error."""
    with reading_weights_ahead(models, settings):
        with leaving_on_interrupt(), importing():
            from asr import Transcriber
        transcriber = Transcriber(models or None, settings)
    _report_models(transcriber)
    return transcriber


def open_engines(
    models: str | Mapping[str, str] | None,
    settings: Settings | None,
    workers: WorkerSettings,
    warm: Callable[["BaseTranscriber"], None] | None = None,
    is_batch: bool = False,
) -> "BaseTranscriber":
    """Load the models in worker processes. A server's lone engine stays in this one, unless a flag says otherwise."""
    from asr import Engines, default_engines

    count = workers.engines or default_engines(settings or Settings(), is_batch)
    while count > 1 or workers != WorkerSettings() or is_batch:
        try:
            engines = Engines(models or None, settings, engines=count, unload_after=workers.unload_after, warm=warm)
        except MemoryBudgetError:
            if workers.engines or count == 1 or (settings and settings.required_device == "cuda"):
                raise
            count //= 2  # weights that cannot be shared may not fit so many times
        else:
            _report_models(engines)
            return engines
    with ExitStack() as on_failure:
        transcriber = on_failure.enter_context(open_transcriber(models, settings))
        if warm:
            warm(transcriber)
        on_failure.pop_all()
    return transcriber


def _report_models(transcriber: "BaseTranscriber") -> None:
    engines = transcriber.engines
    threads = max(transcriber.settings.thread_count, engines)
    where = f"{threads} thread{'s' * (threads > 1)}" + f" in {engines} engines" * (engines > 1)
    for name, model in (transcriber.models | transcriber.text_models).items():
        if not getattr(model, "on_demand", False):
            logging.getLogger("sayso").info("Model %s, %s, %s", name, model.backend, where)


def with_hotwords_file(options: Options | None, path: Path | None) -> Options:
    """Return the options, with the file's phrases after their own hotwords."""
    options = options or Options()
    if path is None:
        return options
    from asr import read_hotwords

    return replace(options, hotwords=(*options.hotwords, *read_hotwords(path)))


def with_word_times(options: Options, formats: Sequence[str], model_can: bool) -> Options:
    """Turn word times on for subtitles, which are cut and timed by them. That changes none of the text."""
    return replace(options, word_timestamps=True) if model_can and {*SUBTITLE_FORMATS} & {*formats} else options
