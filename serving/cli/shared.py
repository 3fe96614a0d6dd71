"""The flags and the start-up that the commands share."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from asr import OptionError, Options, Settings, SubtitleStyle

if TYPE_CHECKING:
    from asr import Transcriber

# Each field of these dataclasses becomes a flag, with its docstring entry as help.
SettingFlags = Annotated[Settings | None, Parameter(name="*", group="Engine")]
OptionFlags = Annotated[Options | None, Parameter(name="*", group="Transcription")]
StyleFlags = Annotated[SubtitleStyle | None, Parameter(name="*", group="Subtitles")]

FILES_AT_ONCE = 16  # short files share the engine's batch
SUBTITLE_FORMATS = {"srt", "vtt"}


def report(message: object) -> None:
    """One line on standard error."""
    print(" ".join(str(message).split()), file=sys.stderr, flush=True)


def open_transcriber(models: str | Mapping[str, str] | None, settings: Settings | None) -> "Transcriber":
    """Load the models, and name each one on standard error."""
    from asr import Transcriber

    transcriber = Transcriber(models or None, settings)
    threads = transcriber.settings.thread_count
    for name, model in (transcriber.models | transcriber.text_models).items():
        report(f"Model {name}, {model.backend}, {threads} thread{'s' * (threads > 1)}")
    return transcriber


def parse_formats(values: Sequence[str]) -> list[str]:
    """Formats as the user lists them: repeated, with commas, or `all`."""
    from asr import FORMATS

    names = [name.strip().lower() for value in values for name in value.split(",")]
    for name in names:
        if name not in (*FORMATS, "all"):
            raise OptionError(
                f"unknown output format {name!r}: choose from {', '.join(FORMATS)} or all", "output_format"
            )
    return list(FORMATS if "all" in names else dict.fromkeys(names))


def with_word_times(options: Options, formats: Sequence[str], model_can: bool) -> Options:
    """Subtitles are cut and timed by their words. Aligning those changes none of the text."""
    return replace(options, word_timestamps=True) if model_can and SUBTITLE_FORMATS & {*formats} else options
