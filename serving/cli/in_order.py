"""Transcribing several files at once, and writing their results in the order given."""

import asyncio
import sys
from collections import deque
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import asr
from serving.cli.outputs import STANDARD_INPUT, Destination, output_stems, print_text
from serving.cli.progress import ProgressBar
from serving.cli.shared import FILES_AT_ONCE, report


async def transcribe_all(
    transcriber: asr.Transcriber, options: asr.Options, files: Sequence[Path], destination: Destination, verbose: bool
) -> int:
    """Returns the exit status."""
    upcoming = iter(files)
    started: deque[_File] = deque()
    status = 0
    with ProgressBar(len(files)) as bar:
        for stem in output_stems(files):
            started += [_File(transcriber, options, path) for path in islice(upcoming, FILES_AT_ONCE - len(started))]
            file = started.popleft()
            bar.follow(file.path.name, file.transcription)
            while segment := await file.segments.get():
                if verbose or destination.prints_text:
                    with bar.hidden():
                        _show(segment, destination, verbose)
            try:
                transcript = await file.transcript
                if not destination.prints_text:
                    with bar.hidden():
                        destination.write(transcript, stem)
            except (asr.OptionError, BrokenPipeError):  # the same would happen to every file
                raise
            except (asr.SaysoError, OSError) as error:
                report(f"error: {error}" if isinstance(error, asr.InputError) else f"error: {file.path}: {error}")
                status = 1
            else:
                for warning in transcript.warnings:
                    report(f"warning: {file.path}: {warning}")
    return status


class _File:
    """A file being transcribed. Its segments queue up, and None follows the last."""

    def __init__(self, transcriber: asr.Transcriber, options: asr.Options, path: Path) -> None:
        self.path = path
        self.transcription = transcriber.stream(sys.stdin.buffer if path == STANDARD_INPUT else path, options)
        self.segments: asyncio.Queue[asr.Segment | None] = asyncio.Queue()
        self.transcript = asyncio.create_task(self._collect())

    async def _collect(self) -> asr.Transcript:
        try:
            async for segment in self.transcription:
                self.segments.put_nowait(segment)
            return await self.transcription
        finally:
            self.segments.put_nowait(None)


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
