"""Where transcripts go: standard output, or files that replace only Sayso's own earlier work."""

import json
import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import asr
from asr.utils import remove_abandoned_partials
from serving.cli.shared import parse_formats, report
from serving.provenance import Origin, Provenance

STANDARD_INPUT = Path("-")

_FORMAT_HELP = "txt, json, srt, vtt, tsv, several with commas, or all. The default is txt, or all with --output-dir."
OutputFormat = Annotated[list[str] | None, Parameter(alias="-f", help=_FORMAT_HELP)]
OutputDir = Annotated[Path | None, Parameter(alias="-o", help="Write files named STEM.FORMAT in this folder.")]
_OVERWRITE_HELP = (
    "Also replace files that have been edited, that Sayso did not write, or that are of another recording."
)
Overwrite = Annotated[bool, Parameter(negative=(), help=_OVERWRITE_HELP)]


def output_stems(inputs: Sequence[Path]) -> list[str]:
    """Return each input's stem. Where stems collide, the whole file name; and where those do, a number as well."""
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


def _on_one_line(document: str) -> str:
    return json.dumps(json.loads(document), ensure_ascii=False) + "\n"


class Destination:
    def __init__(
        self,
        inputs: Sequence[Path],
        folder: Path | None,
        formats: Sequence[str] | None,
        style: asr.SubtitleStyle | None,
        overwrite: bool,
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
            remove_abandoned_partials(folder)
            self._provenance = Provenance(folder, overwrite)

    def check(self, stem: str, recording: Path | None = None) -> None:
        """Raise if any of this stem's files must not be replaced. Then none is, so that they stay in step."""
        for name in self.formats if self.folder else ():
            if not self._is_input(f"{stem}.{name}"):
                self._provenance.check(f"{stem}.{name}", _origin(recording))

    def write(self, transcript: asr.Transcript, stem: str, recording: Path | None = None) -> None:
        self.check(stem, recording)
        origin = _origin(recording)
        for name in self.formats:
            text, file_name = asr.render(transcript, name, self.style), f"{stem}.{name}"
            if not self.folder:
                print_text(_on_one_line(text) if name == "json" else text)
            elif self._is_input(file_name):
                report(f"warning: {self.folder / file_name} is an input, and is left as it is")
            else:
                self._provenance.write(file_name, text.encode(errors="replace"), origin)

    def _is_input(self, file_name: str) -> bool:
        return os.path.realpath(Path(self.folder or "", file_name)) in self._inputs


def _origin(recording: Path | None) -> Origin | None:
    return None if recording in (None, STANDARD_INPUT) else Origin(os.path.realpath(recording or ""))
