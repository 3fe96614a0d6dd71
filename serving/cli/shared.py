"""The flags and the start-up that the commands share."""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from asr import Options, Settings, SubtitleStyle
from asr.startup import importing, reading_weights_ahead
from serving.cli.interrupts import leaving_on_interrupt
from serving.urls import without_secrets

if TYPE_CHECKING:
    from asr import Transcriber

# Each field of these dataclasses becomes a flag, with its docstring entry as help.
SettingFlags = Annotated[Settings | None, Parameter(name="*", group="Engine")]
OptionFlags = Annotated[Options | None, Parameter(name="*", group="Transcription")]
StyleFlags = Annotated[SubtitleStyle | None, Parameter(name="*", group="Subtitles")]
HotwordsFile = Annotated[
    Path | None, Parameter(group="Transcription", help="A text or CSV file with one hotword or phrase on each line.")
]

SUBTITLE_FORMATS = {"srt", "vtt"}


def report(message: object) -> None:
    """Print one line on standard error."""
    print(without_secrets(" ".join(str(message).split())), file=sys.stderr, flush=True)


def open_transcriber(models: str | Mapping[str, str] | None, settings: Settings | None) -> "Transcriber":
    """Load the models, and name each one on standard error."""
    with reading_weights_ahead(models, settings):
        with leaving_on_interrupt(), importing():
            from asr import Transcriber
        transcriber = Transcriber(models or None, settings)
    for name, model in (transcriber.models | transcriber.text_models).items():
        if not getattr(model, "on_demand", False):
            report_model(name, model.backend, transcriber.settings.thread_count)
    return transcriber


def report_model(name: str, backend: str, threads: int) -> None:
    logging.getLogger("sayso").info("Model %s, %s, %d thread%s", name, backend, threads, "s" * (threads > 1))


def with_hotwords_file(options: Options | None, path: Path | None) -> Options:
    """Return the options, with the file's phrases after their own hotwords."""
    options = options or Options()
    if path is None:
        return options
    from asr import read_hotwords

    return replace(options, hotwords=(*options.hotwords, *read_hotwords(path)))


def with_word_times(options: Options, formats: Sequence[str], model_can: bool) -> Options:
    """Turn word times on for subtitles, which are cut and timed by them. That changes none of the text."""
    return replace(options, word_timestamps=True) if model_can and SUBTITLE_FORMATS & {*formats} else options
