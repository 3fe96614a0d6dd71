"""`transcribe render`"""

from pathlib import Path

import asr
from serving.cli.outputs import Destination, OutputDir, OutputFormat, output_stems
from serving.cli.shared import StyleFlags, report


def render(
    files: list[Path], /, *, output_dir: OutputDir = None, output_format: OutputFormat = None, style: StyleFlags = None
) -> int:
    """Write saved transcripts in other formats, with no model.

    Parameters
    ----------
    files
        Transcripts saved as JSON.
    """
    destination = Destination(files, output_dir, output_format, style)
    status = 0
    for path, stem in zip(files, output_stems(files), strict=True):
        try:
            destination.write(asr.read_transcript(path), stem)
        except asr.InputError as error:
            report(f"error: {error}")
            status = 1
    return status
