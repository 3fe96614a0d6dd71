"""Where transcripts go: standard output, or files that never overwrite each other."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import asr
from asr.core.files import write_atomically
from serving.cli.shared import parse_formats, report

STANDARD_INPUT = Path("-")

_FORMAT_HELP = "txt, json, srt, vtt, tsv, several with commas, or all. The default is txt, or all with --output-dir."
OutputFormat = Annotated[list[str] | None, Parameter(alias="-f", help=_FORMAT_HELP)]
OutputDir = Annotated[Path | None, Parameter(alias="-o", help="Write files named STEM.FORMAT in this folder.")]


def output_stems(inputs: Sequence[Path]) -> list[str]:
    """Each input's stem. Where stems collide, the whole file name; and where those do, a number as well."""
    stems = ["stdin" if path == STANDARD_INPUT else path.stem for path in inputs]
    uses = Counter(stem.casefold() for stem in stems)  # some file systems ignore case
    taken = {stem for stem, count in uses.items() if count == 1}
    for index, (path, stem) in enumerate(zip(inputs, stems, strict=True)):
        if uses[stem.casefold()] > 1:
            name, number = path.name, 1
            while name.casefold() in taken:
                name = f"{path.name}-{(number := number + 1)}"
            stems[index] = name
            taken.add(name.casefold())
    return stems


def print_text(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace"))  # UTF-8 whatever the locale, as in the files
    sys.stdout.buffer.flush()


class Destination:
    def __init__(
        self,
        inputs: Sequence[Path],
        folder: Path | None,
        formats: Sequence[str] | None,
        style: asr.SubtitleStyle | None,
    ) -> None:
        self.folder = folder
        self.formats = parse_formats(formats or ["all" if folder else "txt"])
        self.style = style or asr.SubtitleStyle()
        self.prints_text = not folder and self.formats == ["txt"]
        if not folder and len(self.formats) > 1:
            raise asr.OptionError("several output formats need --output-dir", "output_format")
        if not folder and len(inputs) > 1 and self.formats[0] not in ("txt", "json"):  # those go a line at a time
            raise asr.OptionError(f"several files as {self.formats[0]} need --output-dir", "output_format")
        self._inputs = {os.path.realpath(path) for path in inputs}
        if folder:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise asr.OptionError(f"cannot make the output folder {folder}: {error.strerror}") from error

    def write(self, transcript: asr.Transcript, stem: str) -> None:
        for name in self.formats:
            text = asr.render(transcript, name, self.style)
            if not self.folder:
                print_text(text)
            elif os.path.realpath(path := self.folder / f"{stem}.{name}") in self._inputs:
                report(f"warning: {path} is an input, and is left as it is")
            else:
                write_atomically(path, [text.encode(errors="replace")])
