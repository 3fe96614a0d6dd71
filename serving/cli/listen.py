"""`transcribe listen`"""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import asr
from asr import LiveSettings, OptionError
from asr.utils import take_standard_input
from serving.cli.destination import Destination
from serving.cli.shared import (
    HotwordsFile,
    OptionFlags,
    SettingFlags,
    StyleFlags,
    open_transcriber,
    report,
    with_hotwords_file,
)
from serving.outputs.names import STANDARD_INPUT, output_stems

if TYPE_CHECKING:
    from serving.cli.live_views import View

LiveFlags = Annotated[LiveSettings | None, Parameter(name="*", group="Live")]
EVENTS_FORMAT = "jsonl"


def listen(
    source: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    model: str | None = None,
    input_device: str | None = None,
    list_devices: Annotated[bool, Parameter(negative=())] = False,
    rate: int | None = None,
    output_dir: Annotated[Path | None, Parameter(alias="-o")] = None,
    output_format: Annotated[list[str] | None, Parameter(alias="-f")] = None,
    overwrite: Annotated[bool, Parameter(negative=())] = False,
    hotwords_file: HotwordsFile = None,
    live: LiveFlags = None,
    options: OptionFlags = None,
    style: StyleFlags = None,
    settings: SettingFlags = None,
) -> None:
    """Turn speech into text while it is spoken. Ctrl-C finishes the last words.

    Parameters
    ----------
    source
        - to read standard input as it arrives, or a named pipe. The default is the microphone.
    model
        A short name such as base or parakeet, a hub id, or a folder. The default is auto.
    input_device
        A microphone's number, or a part of its name. The default is the system's.
    list_devices
        Show the microphones, and stop.
    rate
        The source is raw 16-bit mono PCM, with this many samples a second.
    output_dir
        At the end, write the transcript in this folder, as stdin.FORMAT or microphone-DATE-TIME.FORMAT.
    output_format
        jsonl prints an event a line in place of the text. The others are the formats for --output-dir, by default all.
    overwrite
        Replace files of the same name. Without this, the new ones get a number.
    """
    from serving.cli import live_views, microphone

    if list_devices:
        return print("\n".join(f"{number}  {name}" for number, name in enumerate(microphone.names())))
    if source and input_device:
        raise OptionError("--input-device is for the microphone, so give no source with it", "input_device")
    if rate is not None and not source:
        raise OptionError("--rate is for raw PCM from a pipe; give - as the source", "rate")
    prints_events, formats = _split_formats(output_format or [], output_dir)
    stem = output_stems([source])[0] if source else time.strftime("microphone-%Y-%m-%d-%H%M%S")
    stem = stem if overwrite else _unused(stem, output_dir)
    destination = Destination([source] if source else [], output_dir, formats, style, overwrite)
    destination.check(stem)
    options, settings = with_hotwords_file(options, hotwords_file), settings or asr.Settings()

    with ExitStack() as stack:
        audio: Any = stack.enter_context(_open_pipe(source) if source else microphone.record(input_device))
        transcriber = stack.enter_context(open_transcriber(model, settings))
        session = transcriber.live(audio, options, sample_rate=rate, settings=live)
        stack.enter_context(_ending_on_signals(session.end if source else audio.stop))
        view = stack.enter_context(live_views.choose(prints_events))
        report("Listening; Ctrl-C ends it")
        kept = _Kept(transcriber.speech_model().name)
        try:
            _follow(session, view, kept if output_dir else None)
        except BaseException:
            if kept.segments:  # what was said cannot be heard again
                destination.write(kept.transcript(), stem)
            raise
        if output_dir:
            destination.write(kept.transcript(), stem)


class _Kept:
    """Every final word so far, also of a turn that may never be completed."""

    def __init__(self, model: str) -> None:
        self.segments: list[asr.Segment] = []
        self._model, self._completed_segments, self._seconds = model, 0, 0.0
        self._warnings: list[asr.Notice] = []

    def add(self, event: "asr.LiveEvent") -> None:
        self._seconds = max(self._seconds, event.end or 0)
        if event.segment:
            self.segments.append(event.segment)
        elif event.transcript:  # the same words, by sentence
            self.segments[self._completed_segments :] = event.transcript.segments
            self._completed_segments = len(self.segments)
            self._warnings += event.transcript.warnings

    def transcript(self) -> asr.Transcript:
        return asr.Transcript(
            segments=tuple(self.segments),
            language=self.segments[-1].language if self.segments else None,
            duration=self._seconds,
            warnings=tuple(dict.fromkeys(self._warnings)),
            model=self._model,
        )


def _follow(session: "asr.LiveSession", view: "View", kept: _Kept | None) -> None:
    """Show the events. If the output closes, the last words are still finished for the files."""
    output_error = None
    for notice in session.warnings:
        view.warn(notice)
    for event in session:
        if kept:
            kept.add(event)
        if output_error:
            continue
        try:
            view.show(event)
            for notice in event.transcript.warnings if event.transcript else ():
                if notice not in session.warnings:
                    view.warn(notice)
        except OSError as error:
            output_error = error
            session.end()
    if output_error:
        raise output_error


def _split_formats(values: list[str], folder: Path | None) -> tuple[bool, list[str]]:
    """Return whether to print events, and the formats of the files."""
    names = [name.strip().lower() for value in values for name in value.split(",")]
    formats = [name for name in names if name != EVENTS_FORMAT]
    if not folder and formats not in ([], ["txt"]):
        raise OptionError("listen prints txt or jsonl; other formats need --output-dir", "output_format")
    return EVENTS_FORMAT in names, formats


def _unused(stem: str, folder: Path | None) -> str:
    """Return the stem, with a number if an earlier session has it. That one's audio cannot be heard again."""
    taken = {path.stem.casefold() for path in folder.glob("*.*")} if folder else set()
    stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(each for each in stems if each.casefold() not in taken)


def _open_pipe(source: Path) -> Any:
    """Unbuffered, since Python cannot exit while another thread waits inside a buffered read."""
    if source != STANDARD_INPUT:
        return source.open("rb", buffering=0)
    if sys.stdin.isatty():
        raise OptionError("standard input is a terminal: pipe audio into it, or leave out - for the microphone")
    return take_standard_input(buffering=0)


@contextmanager
def _ending_on_signals(end_audio: Callable[[], None]) -> Iterator[None]:
    """Let the first Ctrl-C, Ctrl-Break, SIGTERM or SIGHUP end the audio. The next one acts as usual."""

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def end(*_: object) -> None:
        restore()
        end_audio()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        numbers.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    usual = {number: signal.signal(number, end) for number in numbers}
    try:
        yield
    finally:
        restore()
