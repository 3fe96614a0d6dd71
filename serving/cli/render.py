"""`transcribe render`"""

from pathlib import Path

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
    style: StyleFlags = None,
) -> int:
    """Write saved transcripts in other formats, with no model.

    Parameters
    ----------
    files
        Transcripts saved as JSON.
    """
    destination = Destination(files, output_dir, output_format, style, overwrite)
    status = 0
    for path, stem in zip(files, output_stems(files), strict=True):
        try:
            destination.write(asr.read_transcript(path), stem)
        except (asr.InputError, ProtectedFileError) as error:
            report(f"error: {error}")
            status = 1
    return status
