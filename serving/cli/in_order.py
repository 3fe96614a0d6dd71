"""Transcribing several files at once, and writing their results in the order given."""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import asr
from serving.cli.outputs import STANDARD_INPUT, Destination, output_stems, print_text
from serving.cli.progress import ProgressBar
from serving.cli.shared import report


def transcribe_all(
    transcriber: "asr.Transcriber", options: asr.Options, files: Sequence[Path], destination: Destination, verbose: bool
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
            except (asr.OptionError, BrokenPipeError):  # the same would happen to every file
                raise
            except (asr.SaysoError, OSError) as error:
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
