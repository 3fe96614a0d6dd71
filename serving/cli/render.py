"""`transcribe render`"""

import datetime
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import asr
from asr.utils import LANGUAGE_NAMES, REDACTION_MARK
from serving.cli.destination import Destination, OutputDir, OutputFormat, Overwrite, RedactedAudio, SavedFormats
from serving.cli.redacting import redacting
from serving.cli.shared import StyleFlags, report
from serving.cli.windows_shell import with_wildcards_expanded
from serving.outputs.clip_folder import ClipFolder
from serving.outputs.names import output_stems, player_stems
from serving.outputs.provenance import ProtectedFileError
from serving.outputs.transcript_files import find_recordings, json_files


def render(
    files: list[Path],
    /,
    *,
    output_dir: OutputDir = None,
    output_format: OutputFormat = None,
    overwrite: Overwrite = False,
    rename: Annotated[list[str] | None, Parameter(negative=())] = None,
    shift: float = 0.0,
    frame_rate_from: float | None = None,
    embed: Path | None = None,
    date: datetime.date | None = None,
    clips: Path | None = None,
    audio: Path | None = None,
    redact: tuple[str, ...] = (),
    redact_phrases: tuple[str, ...] = (),
    redacted_audio: RedactedAudio = False,
    style: StyleFlags = None,
) -> int:
    """Write saved transcripts in other formats, with no speech model.

    Parameters
    ----------
    files
        Transcripts as JSON, SRT, VTT, ASS or TTML. Or one folder, whose JSON files keep their places in --output-dir.
    rename
        Give a speaker another name, as in A=Ada. Repeat it for each speaker.
    shift
        Move all times by this many seconds: later, or if negative, earlier.
    frame_rate_from
        The frame rate that the times were made for. They are stretched to fit --frame-rate, before any shift.
    embed
        A video. Its copy in --output-dir gets a subtitle track for each file. talk.de.srt is tagged as German.
    date
        The date in html and docx, as in 2026-03-31. The default is the day on which the file was last changed.
    clips
        Cut the recordings into sentences, and add them with their text to the data set in this folder.
    audio
        The recording, or a folder of them. By default each is looked for beside its transcript.
    redact
        Remove names, numbers, places or organisations from English text.
    redact_phrases
        Remove these words and phrases, in any language.
    """
    files, names = with_wildcards_expanded(files), _parse_names(rename or [])
    language = style.subtitle_language if style and redact else None
    options = asr.Options(redact=redact, redact_phrases=redact_phrases, language=language)
    if redacted_audio and (not output_dir or any(path.is_dir() for path in files)):
        raise asr.OptionError("--redacted-audio needs --output-dir, and transcripts as files", "redacted_audio")
    if redacted_audio and (shift or frame_rate_from):
        raise asr.OptionError("--redacted-audio would silence the wrong words; change the times in a run of their own")
    if options.redacts and output_dir and output_dir.resolve() in map(Path.resolve, files):
        raise asr.OptionError(f"the JSON files in {output_dir} would stay unredacted; give another --output-dir")
    recordings = find_recordings(files, audio) if redacted_audio else {}

    def read(path: Path) -> asr.Transcript:
        transcript = asr.read_transcript(path)
        transcript = replace(transcript, language=transcript.language or _language_in_name(path))
        transcript = asr.retime(transcript, shift, frame_rate_from, style.frame_rate if style else None)
        return redacted(asr.rename_speakers(transcript, names) if names else transcript)

    with redacting(options) as redacted:
        if clips:
            if output_dir or output_format or embed:
                raise asr.OptionError("--clips has a folder of its own, so leave out -o, -f and --embed", "clips")
            return _write_clips(files, audio, ClipFolder(clips, overwrite), read)
        if audio and not redacted_audio:
            raise asr.OptionError("--audio is for --clips and --redacted-audio", "audio")
        if any(path.is_dir() for path in files):
            if len(files) > 1 or embed or not output_dir:
                raise asr.OptionError("a folder is rendered alone, and needs --output-dir, which may be that folder")
            return _render_folder(files[0], output_dir, SavedFormats(output_format, style, overwrite, read, date))
        destination = Destination(files, output_dir, output_format, style, overwrite, embed is not None, date)
        failures, transcripts = _Failures(is_lone_file=len(files) == 1), []
        for path, stem in zip(files, output_stems(files), strict=True):
            with failures.noting(path):
                transcript = read(path)
                if redacted_audio and not (options.redacts or REDACTION_MARK.search(transcript.text)):
                    raise asr.OptionError("nothing is marked for silence; give --redact or --redact-phrases")
                transcripts += [transcript] if embed else []
                if output_format or not embed:
                    destination.write(transcript, stem)
                if redacted_audio:
                    destination.silence(transcript, stem, _recording_of(path, recordings))
        if embed and not failures.status:
            destination.embed(transcripts, embed.stem, embed, files)
        return failures.status


@dataclass
class _Failures:
    """Reports each file's error, and lets the other files go on."""

    is_lone_file: bool = False  # then an option that does not suit it is wrong usage
    status: int = 0

    @contextmanager
    def noting(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (asr.InputError, ProtectedFileError) as error:
            report(f"error: {error}")
            self.status = 1
        except asr.OptionError as error:
            if self.is_lone_file:
                raise
            report(f"error: {path}: {error}")  # the others may have the speakers, times or language that it lacks
            self.status = 1


def _language_in_name(path: Path) -> str | None:
    """Return the language of talk.de.srt or talk.pt-BR.srt, as players read it."""
    code = Path(path.stem).suffix[1:].partition("-")[0]
    return code if code in LANGUAGE_NAMES and path.suffix.lower() != ".json" else None


def _render_folder(folder: Path, output_dir: Path, formats: SavedFormats) -> int:
    """Render a tree of transcripts. A batch's cam.MTS.json gives cam.srt."""
    is_output_inside = folder.resolve() in output_dir.resolve().parents
    sources = [
        path for path in json_files(folder) if not (is_output_inside and output_dir.resolve() in path.resolve().parents)
    ]
    if not sources:
        raise asr.InputError(f"{folder} has no JSON transcripts")
    formats.destination_in(output_dir)  # a wrong format or folder is told once
    places = [str(output_dir / path.relative_to(folder).with_suffix("")) for path in sources]
    for path, stem in zip(sources, map(Path, player_stems([(place, place) for place in places])), strict=True):
        formats.update(path, stem)
    counts = formats.counts
    report(f"{len(sources):,} transcripts: {counts['written']:,} files written in {output_dir}")
    return int(counts["failed"] + counts["left"] > 0)


def _write_clips(
    files: Sequence[Path], audio: Path | None, folder: ClipFolder, read: Callable[[Path], asr.Transcript]
) -> int:
    files = [each for path in files for each in (json_files(path) if path.is_dir() else [path])]
    if not files:
        raise asr.InputError("the folder has no JSON transcripts")
    recordings, failures, count = find_recordings(files, audio), _Failures(), 0
    with folder:
        for path in files:
            with failures.noting(path):
                count += folder.add(read(path), path, _recording_of(path, recordings))
    report(f"{count:,} clips written in {folder.path}")
    return failures.status


def _recording_of(path: Path, recordings: dict[Path, Path]) -> Path:
    if path not in recordings:
        raise asr.InputError(f"{path}: its recording was not found; give it, or its folder, as --audio")
    return recordings[path]


def _parse_names(pairs: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for pair in pairs:
        old, _, new = map(str.strip, pair.partition("="))
        if not (old and new):
            raise asr.OptionError(f"--rename takes OLD=NEW, as in A=Ada, not {pair!r}", "rename")
        if names.setdefault(old, new) != new:
            raise asr.OptionError(f"--rename gives {old!r} two names: {names[old]!r} and {new!r}", "rename")
    return names
