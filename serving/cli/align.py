"""`transcribe align AUDIO TEXT`"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import asr
from serving.cli.destination import Destination, Embed, OutputDir, Overwrite
from serving.cli.progress import ProgressBar
from serving.cli.shared import SettingFlags, StyleFlags, open_transcriber, report
from serving.outputs.names import STANDARD_INPUT, output_stems
from serving.outputs.provenance import ProtectedFileError

DEFAULT_FORMAT = "json"  # on standard output. Plain text would show no times


def align(
    audio: Path,
    text: Path,
    /,
    *,
    model: str | None = None,
    output_dir: OutputDir = None,
    output_format: Annotated[list[str] | None, Parameter(alias="-f")] = None,
    overwrite: Overwrite = False,
    embed: Embed = False,
    language: str | None = None,
    start: float = 0.0,
    end: float | None = None,
    audio_track: int | None = None,
    vad: bool = True,
    style: StyleFlags = None,
    settings: SettingFlags = None,
) -> int:
    """Time a given text: a script, a corrected transcript, or subtitles that are out of step.

    Parameters
    ----------
    audio
        An audio or video file. - is standard input.
    text
        Plain text, a JSON transcript, or subtitles, which change only in their times. - is standard input.
    model
        The Whisper to align with, unless --aligner names another model. The default is small.
    output_format
        Any that transcribe writes, several with commas, or all. The default is json, or all with --output-dir.
    language
        A code, name or tag, such as de or German. The default is to detect it.
    start
        Begin at this second. Times stay on the recording's own clock.
    end
        Stop at this second.
    audio_track
        Which audio track to read, counting from 0.
    vad
        Leave out the stretches in which voice activity detection finds no speech.
    """
    options = asr.Options(language=language, start=start, end=end, audio_track=audio_track, vad=vad)
    if audio == text == STANDARD_INPUT:
        raise asr.OptionError("only one of the audio and the text can come from standard input")
    formats = output_format or (None if output_dir else [DEFAULT_FORMAT])
    destination = Destination([audio, text] if output_dir else [audio], output_dir, formats, style, overwrite, embed)
    [stem] = output_stems([audio])
    if output_dir and all((output_dir / f"{stem}.{name}").resolve() == text.resolve() for name in destination.formats):
        raise asr.OptionError(f"the result would replace {text}, which is the input; choose another --output-dir")
    if settings and settings.aligner and settings.aligner.lower() != "none":  # then no other model is needed
        model = settings.aligner
    try:
        # What can be refused is, before a model is downloaded.
        if audio != STANDARD_INPUT and not audio.exists():
            raise asr.InputError(f"{audio}: no such file")
        script = asr.parse_script(sys.stdin.buffer.read()) if text == STANDARD_INPUT else asr.read_script(text)
        destination.check(stem, audio)
        with open_transcriber(model or "small", settings) as transcriber, ProgressBar(1) as bar:
            alignment = transcriber.stream(sys.stdin.buffer if audio == STANDARD_INPUT else audio, options, text=script)
            bar.follow(audio.name, alignment)
            transcript = alignment.result()
        destination.write(transcript, stem, audio)
    except (asr.InputError, ProtectedFileError) as error:
        report(f"error: {error}")
        return 1
    for warning in transcript.warnings:
        report(f"warning: {audio}: {warning}")
    return 0
