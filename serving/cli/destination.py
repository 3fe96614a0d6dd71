"""Where transcripts go: standard output, or files that replace only Sayso's own earlier work."""

import datetime
import errno
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import asr
from asr.utils import WINDOWS, remove_abandoned_partials
from serving.cli.shared import report
from serving.outputs.names import STANDARD_INPUT, output_stems
from serving.outputs.provenance import Origin, ProtectedFileError, Provenance

# Beside a recording, files of these kinds are often a person's own notes and reference labels.
_OFTEN_THE_USERS = ("md", "rttm")

_HOLD_SUBTITLES = (".mp4", ".m4v", ".mov", ".mkv", ".webm")  # any other video is copied as Matroska

OPEN_FOLDERS = 64  # a batch's files end out of order, but not far

_FORMAT_HELP = (
    "txt, json, srt, vtt, tsv, md, rttm, ass, ttml, html, docx, several with commas, or all, which leaves out the last"
    " four. The default is txt, or all with --output-dir."
)
OutputFormat = Annotated[list[str] | None, Parameter(alias="-f", help=_FORMAT_HELP)]
OutputDir = Annotated[Path | None, Parameter(alias="-o", help="Write files named STEM.FORMAT in this folder.")]
_OVERWRITE_HELP = (
    "Also replace files that have been edited, that Sayso did not write, or that are of another recording."
)
Overwrite = Annotated[bool, Parameter(negative=(), help=_OVERWRITE_HELP)]
_EMBED_HELP = "Also write STEM.subtitled.mp4 or the like in --output-dir: a copy of the video with a subtitle track."
Embed = Annotated[bool, Parameter(negative=(), group="Subtitles", help=_EMBED_HELP)]
_REDACTED_HELP = "Also write STEM.redacted.flac in --output-dir: the recording, with the redacted words silenced."
RedactedAudio = Annotated[bool, Parameter(negative=(), help=_REDACTED_HELP)]


def print_text(text: str) -> None:
    try:
        sys.stdout.buffer.write(text.encode(errors="replace"))  # UTF-8 whatever the locale, as in the files
        sys.stdout.buffer.flush()
    except OSError as error:
        if WINDOWS and error.errno == errno.EINVAL:  # its word for a closed pipe
            raise BrokenPipeError from error
        raise


def parse_formats(values: Sequence[str]) -> list[str]:
    """Return the formats that the user lists, repeated or with commas. `all` is one of them."""
    known = (*asr.FORMATS, *asr.NAMED_FORMATS)
    names = [name.strip().lower() for value in values for name in value.split(",")]
    for name in names:
        if name not in (*known, "all"):
            message = f"unknown output format {name!r}: choose from {', '.join(known)} or all"
            raise asr.OptionError(message, "output_format")
    return list(dict.fromkeys(names))


def _has_speakers(transcript: asr.Transcript) -> bool:
    return bool(transcript.turns) or any(segment.speaker for segment in transcript.segments)


def _on_one_line(document: bytes) -> str:
    return json.dumps(json.loads(document), ensure_ascii=False) + "\n"


class Destination:
    def __init__(
        self,
        inputs: Sequence[Path],
        folder: Path | None,
        formats: Sequence[str] | None,
        style: asr.SubtitleStyle | None,
        overwrite: bool,
        embed: bool = False,
        date: datetime.date | None = None,
    ) -> None:
        if embed and (not folder or STANDARD_INPUT in inputs[:1]):
            raise asr.OptionError("--embed needs --output-dir, and the video as a file", "embed")
        self.folder, self.embeds, self._date = folder, embed, date
        self._named = parse_formats(formats or ["all" if folder else "txt"])
        names = (each for name in self._named for each in (asr.FORMATS if name == "all" else [name]))
        self.formats = list(dict.fromkeys(names))
        self.style = style or asr.SubtitleStyle()
        self.prints_text = not folder and self.formats == ["txt"]
        if not folder and len(self.formats) > 1:
            raise asr.OptionError("several output formats need --output-dir", "output_format")
        if not folder and self.formats == ["docx"]:
            raise asr.OptionError("docx is not text, so it needs --output-dir, as in -o .", "output_format")
        if not folder and len(inputs) > 1 and self.formats[0] not in ("txt", "json", "rttm"):  # those go by lines
            raise asr.OptionError(f"several files as {self.formats[0]} need --output-dir", "output_format")
        self._inputs = {os.path.realpath(path) for path in inputs}
        self._input_by_stem = dict(zip(output_stems(inputs), inputs, strict=True))
        if folder:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise asr.OptionError(f"cannot make the output folder {folder}: {error.strerror}") from error
            remove_abandoned_partials(folder)
            self._provenance = Provenance(folder, overwrite)

    def check(self, stem: str, recording: Path | None = None) -> None:
        """Raise if any of this stem's files must not be replaced. Then none is, so that they stay in step."""
        for name in self.formats if self.folder else ():
            if not self._is_input(f"{stem}.{name}") and not self._is_optional(name):
                self._provenance.check(f"{stem}.{name}", _origin(recording))
        if self.embeds and recording:
            self._provenance.check(_subtitled_name(stem, recording), _origin(recording))

    def write(
        self, transcript: asr.Transcript, stem: str, recording: Path | None = None, sources: Sequence[Path] = ()
    ) -> None:
        """Print the transcript, or write its files for those who can read its `sources`.

        By default those are all the inputs, or with no recording, the one that has this stem.
        """
        self.check(stem, recording)
        origin, inputs = _origin(recording), self._input_by_stem
        sources = sources or ([inputs[stem]] if stem in inputs and not recording else list(inputs.values()))
        sources = [Path("/dev/stdin") if source == STANDARD_INPUT else source for source in sources]
        for name, content in self._contents(transcript, stem, [recording, *sources]).items():
            file_name = f"{stem}.{name}"
            if not self.folder:
                print_text(_on_one_line(content) if name == "json" else content.decode())
            elif self._is_input(file_name):
                report(f"warning: {self.folder / file_name} is an input, and is left as it is")
            elif self._is_optional(name):
                self._write_unless_protected(file_name, content, sources, origin)
            else:
                self._provenance.write(file_name, content, sources, origin)
        self._list_broken_rules(transcript, stem)
        if self.embeds and recording:
            self.embed([transcript], stem, recording, sources)

    def embed(self, transcripts: Sequence[asr.Transcript], stem: str, video: Path, sources: Sequence[Path]) -> None:
        """Write a copy of the video with a subtitle track for each transcript."""
        with self._copying(video, _subtitled_name(stem, video), sources) as copy:
            asr.embed_subtitles(video, copy, transcripts, self.style)

    def silence(self, transcript: asr.Transcript, stem: str, recording: Path, track: int | None = None) -> None:
        """Write a copy of the recording without the words that have been redacted."""
        with self._copying(recording, f"{stem}.redacted.flac", []) as copy:
            asr.write_redacted_audio(recording, copy, transcript, track)

    @contextmanager
    def _copying(self, recording: Path, name: str, sources: Sequence[Path]) -> Iterator[Path]:
        """Yield the path for a copy of the recording, which gets its name once it is whole."""
        assert self.folder
        self._provenance.check(name, _origin(recording))
        if self._is_input(name):
            raise asr.OptionError(f"the copy would replace {self.folder / name}, which is an input")
        with tempfile.TemporaryDirectory(dir=self.folder, prefix=".sayso-") as scratch:  # which others cannot enter
            yield Path(scratch, name)
            self._provenance.take(name, Path(scratch, name), [recording, *sources], _origin(recording))

    def update(self, transcript: asr.Transcript, stem: str, recording: Path | None, source: Path) -> Counter[str]:
        """Bring each of a saved transcript's files up to date, or warn of it. Counts those written and those left."""
        assert self.folder
        origin, counts = _origin(recording), Counter[str]()
        sources = [source, recording] if recording else [source]  # the recording may be gone
        for name, content in self._contents(transcript, stem, [recording, source]).items():
            if name == "json" and self.folder.samefile(source.parent):  # a copy would pass for another recording's
                continue
            if not self._provenance.holds(f"{stem}.{name}", content):
                is_written = self._write_unless_protected(f"{stem}.{name}", content, sources, origin)
                counts["written" if is_written else "left"] += 1
        if counts["written"]:
            self._list_broken_rules(transcript, stem)
        return counts

    def _list_broken_rules(self, transcript: asr.Transcript, stem: str) -> None:
        if not (self.embeds or {*asr.SUBTITLE_FORMATS} & {*self.formats}):
            return
        numbers_by_rule: dict[str, list[str]] = {}
        for number, notices in asr.check_subtitles(transcript, self.style).items():
            for notice in notices:
                numbers_by_rule.setdefault(notice.message, []).append(str(number))
        for rule, numbers in numbers_by_rule.items():
            report(f"warning: {stem}: subtitle cues {rule}: {', '.join(numbers)}")

    def _contents(self, transcript: asr.Transcript, stem: str, sources: Sequence[Path | None]) -> dict[str, bytes]:
        formats = [*self.formats, "rttm"] if "all" in self._named and _has_speakers(transcript) else self.formats
        date = self._date or _day_last_changed(sources)
        return {name: asr.render_bytes(transcript, name, self.style, name=stem, date=date) for name in formats}

    def _write_unless_protected(
        self, file_name: str, content: bytes, sources: Sequence[Path], origin: Origin | None
    ) -> bool:
        try:
            self._provenance.check(file_name, origin)
        except ProtectedFileError as error:
            report(f"warning: {error}")
            return False
        self._provenance.write(file_name, content, sources, origin)
        return True

    def _is_optional(self, name: str) -> bool:
        """Whether a file that is in this format's way is just left alone, since only `all` asked for it."""
        return name in _OFTEN_THE_USERS and name not in self._named

    def _is_input(self, file_name: str) -> bool:
        return os.path.realpath(Path(self.folder or "", file_name)) in self._inputs


class SavedFormats:
    """Keeps the other formats of saved transcripts up to date, in any folders. That needs no model.

    `counts` has how many files were written or left as they were, and how many transcripts failed.
    """

    def __init__(
        self,
        formats: Sequence[str] | None,
        style: asr.SubtitleStyle | None,
        overwrite: bool,
        read: Callable[[Path], asr.Transcript] = asr.read_transcript,
        date: datetime.date | None = None,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.destination_in = lru_cache(OPEN_FOLDERS)(
            lambda folder: Destination([], folder, formats, style, overwrite, date=date)
        )
        self._read = read

    def update(self, saved: Path, stem: Path, recording: Path | None = None, audio: str = "") -> None:
        """Write a transcript's files at `stem`. An error names `audio`, or else the transcript."""
        try:
            transcript = self._read(saved)
            self.counts += self.destination_in(stem.parent).update(transcript, stem.name, recording, saved)
        except (asr.SaysoError, OSError) as error:
            is_named = isinstance(error, asr.InputError) and not audio
            report(f"error: {error}" if is_named else f"error: {audio or saved}: {error}")
            self.counts["failed"] += 1


def _day_last_changed(paths: Sequence[Path | None]) -> datetime.date | None:
    """Return that of the first path which is a file. Unlike today's date, it is the same when a batch is run again."""
    for path in paths:
        with suppress(OSError, ValueError, OverflowError):  # a device with a wrong clock may have made the file
            if path and path.is_file():
                return datetime.date.fromtimestamp(path.stat().st_mtime)
    return None


def _subtitled_name(stem: str, video: Path) -> str:
    return f"{stem}.subtitled{video.suffix if video.suffix.lower() in _HOLD_SUBTITLES else '.mkv'}"


def _origin(recording: Path | None) -> Origin | None:
    return None if recording in (None, STANDARD_INPUT) else Origin(os.path.realpath(recording or ""))
