"""`transcribe FILE...`"""

import logging
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import asr
from asr.startup import reading_weights_ahead
from asr.utils import SpokenLanguageError
from serving.cli.destination import Destination, Embed, OutputDir, OutputFormat, Overwrite, RedactedAudio, print_text
from serving.cli.progress import ProgressBar
from serving.cli.shared import (
    HotwordsFile,
    OptionFlags,
    SettingFlags,
    StyleFlags,
    open_transcriber,
    report,
    with_hotwords_file,
    with_word_times,
)
from serving.cli.windows_shell import with_wildcards_expanded
from serving.outputs.names import STANDARD_INPUT, output_stems


def transcribe(
    files: list[Path],
    /,
    *,
    model: str | None = None,
    output_dir: OutputDir = None,
    output_format: OutputFormat = None,
    overwrite: Overwrite = False,
    embed: Embed = False,
    redacted_audio: RedactedAudio = False,
    verbose: bool = False,
    hotwords_file: HotwordsFile = None,
    options: OptionFlags = None,
    style: StyleFlags = None,
    settings: SettingFlags = None,
) -> int:
    """Turn speech into text.

    Parameters
    ----------
    files
        Audio or video files. - is standard input.
    model
        A short name such as base or turbo, a hub id, or a folder. The default is auto.
    verbose
        Print each segment with its times as it is finished, and log each decision of the checks.
    """
    options, settings = with_hotwords_file(options, hotwords_file), settings or asr.Settings()
    logging.getLogger("sayso.checks").setLevel(logging.DEBUG if verbose else logging.NOTSET)
    files = with_wildcards_expanded(files)
    if redacted_audio and not (options.redacts and output_dir and STANDARD_INPUT not in files):
        raise asr.OptionError("--redacted-audio needs --redact or --redact-phrases, --output-dir, and audio in files")
    if redacted_audio and options.target_language:
        raise asr.OptionError("--redacted-audio cannot follow a translation, whose words are not those spoken")
    destination = Destination(files, output_dir, output_format, style, overwrite, embed)
    if "rttm" in destination.formats and not options.split_channels:
        options = replace(options, diarize=True)
    if not any(path == STANDARD_INPUT or path.exists() for path in files):  # say so before downloading a model
        for path in files:
            report(f"error: {path}: no such file")
        return 1
    with reading_weights_ahead(model, settings, on_demand=True), open_transcriber(model, settings) as transcriber:
        formats = asr.SUBTITLE_FORMATS if embed else destination.formats
        options = with_word_times(options, formats, transcriber.speech_model().word_timestamps)
        return _transcribe_all(transcriber, options, files, destination, verbose, redacted_audio)


def _transcribe_all(
    transcriber: "asr.Transcriber",
    options: asr.Options,
    files: Sequence[Path],
    destination: Destination,
    verbose: bool,
    silences: bool,
) -> int:
    """Transcribe the files and write their results. Returns the exit status."""
    stems = _writable_stems(files, destination)
    audios = (sys.stdin.buffer if files[index] == STANDARD_INPUT else files[index] for index in stems)
    status = int(len(stems) < len(files))
    with ProgressBar(len(stems)) as bar, closing(transcriber.transcribe_many(audios, options)) as transcriptions:
        for (index, stem), transcription in zip(stems.items(), transcriptions, strict=True):
            path = files[index]
            bar.follow(path.name, transcription)
            try:
                for segment in transcription:
                    if verbose or destination.prints_text:
                        with bar.hidden():
                            _show(segment, destination, verbose)
                transcript = transcription.result()
                if not destination.prints_text:
                    with bar.hidden():
                        destination.write(transcript, stem, path, sources=[path])
                if silences:
                    destination.silence(transcript, stem, path, options.audio_track)
            except (asr.SaysoError, OSError) as error:
                is_of_this_speech = isinstance(error, SpokenLanguageError) and not options.language
                if isinstance(error, asr.OptionError | BrokenPipeError) and not is_of_this_speech:
                    raise  # the same would happen to every file
                report(f"error: {error}" if isinstance(error, asr.InputError) else f"error: {path}: {error}")
                status = 1
            else:
                for warning in transcript.warnings:
                    report(f"warning: {path}: {warning}")
    return status


def _writable_stems(files: Sequence[Path], destination: Destination) -> dict[int, str]:
    """Return each file's stem by its index. A file whose output is protected is reported, and left out."""
    stems = {}
    for index, stem in enumerate(output_stems(files)):
        try:
            destination.check(stem, files[index])
            stems[index] = stem
        except (asr.SaysoError, OSError) as error:
            report(f"error: {files[index]}: {error}")
    return stems


def _show(segment: asr.Segment, destination: Destination, verbose: bool) -> None:
    if not verbose:
        print_text(asr.render(asr.Transcript(segments=(segment,), language=None, duration=0), "txt"))
    elif destination.folder or destination.prints_text:
        print_text(_timed_line(segment))
    else:  # standard output is taken by another format
        report(_timed_line(segment))


def _timed_line(segment: asr.Segment) -> str:
    def clock(seconds: float) -> str:
        minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
        hours = f"{minutes // 60:02}:" if minutes >= 60 else ""
        return f"{hours}{minutes % 60:02}:{milliseconds / 1000:06.3f}"

    speaker = f"{segment.speaker}: " if segment.speaker else ""
    return f"[{clock(segment.start)} --> {clock(segment.end)}] {speaker}{segment.text.strip()}\n"
