"""`transcribe render`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import asr
from serving.cli.outputs import Destination, OutputDir, OutputFormat, Overwrite, output_stems
from serving.cli.shared import StyleFlags, report
from serving.provenance import ProtectedFileError


def render(
    files: list[Path],
    /,
    *,
    output_dir: OutputDir = None,
    output_format: OutputFormat = None,
    overwrite: Overwrite = False,
    rename: Annotated[list[str] | None, Parameter(negative=())] = None,
    style: StyleFlags = None,
) -> int:
    """Write saved transcripts in other formats, with no model.

    Parameters
    ----------
    files
        Transcripts saved as JSON, SRT or VTT.
    rename
        Give a speaker another name, as in A=Ada. Repeat it for each speaker.
    """
    names = _parse_names(rename or [])
    destination = Destination(files, output_dir, output_format, style, overwrite)
    status = 0
    for path, stem in zip(files, output_stems(files), strict=True):
        try:
            transcript = asr.read_transcript(path)
            destination.write(asr.rename_speakers(transcript, names) if names else transcript, stem)
        except (asr.InputError, ProtectedFileError) as error:
            report(f"error: {error}")
            status = 1
        except asr.OptionError as error:
            if len(files) == 1:
                raise
            report(f"error: {path}: {error}")  # the other files may have the speakers or word times that it lacks
            status = 1
    return status


def _parse_names(pairs: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for pair in pairs:
        old, _, new = map(str.strip, pair.partition("="))
        if not (old and new):
            raise asr.OptionError(f"--rename takes OLD=NEW, as in A=Ada, not {pair!r}", "rename")
        if names.setdefault(old, new) != new:
            raise asr.OptionError(f"--rename gives {old!r} two names: {names[old]!r} and {new!r}", "rename")
    return names
