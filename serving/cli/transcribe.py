"""`transcribe FILE...`"""

import logging
from dataclasses import replace
from pathlib import Path

import asr
from serving.cli.in_order import transcribe_all
from serving.cli.outputs import STANDARD_INPUT, Destination, OutputDir, OutputFormat, Overwrite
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
from serving.cli.windows import with_wildcards_expanded


def transcribe(
    files: list[Path],
    /,
    *,
    model: str | None = None,
    output_dir: OutputDir = None,
    output_format: OutputFormat = None,
    overwrite: Overwrite = False,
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
        A short name such as base or turbo, a hub id, or a folder. The default is small, or turbo on a GPU.
    verbose
        Print each segment with its times as it is finished, and log each decision of the checks.
    """
    options, settings = with_hotwords_file(options, hotwords_file), settings or asr.Settings()
    logging.getLogger("sayso.checks").setLevel(logging.DEBUG if verbose else logging.NOTSET)
    files = with_wildcards_expanded(files)
    destination = Destination(files, output_dir, output_format, style, overwrite)
    if "rttm" in destination.formats and not options.split_channels:
        options = replace(options, diarize=True)
    if options.language and settings.detector is None:
        settings = replace(settings, detector="none")
    needs_word_times = options.diarize or with_word_times(options, destination.formats, True).word_timestamps
    if settings.aligner is None and not needs_word_times:
        settings = replace(settings, aligner="none")
    if not any(path == STANDARD_INPUT or path.exists() for path in files):  # say so before downloading a model
        for path in files:
            report(f"error: {path}: no such file")
        return 1
    with open_transcriber(model, settings) as transcriber:
        options = with_word_times(options, destination.formats, transcriber.speech_model().word_timestamps)
        return transcribe_all(transcriber, options, files, destination, verbose)
