"""The stems of output files. No two are the same, and where it can be, cam.MTS gives cam.srt, as players expect."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from serving.manifest import MEDIA_SUFFIXES

STANDARD_INPUT = Path("-")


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


def player_stems(recordings: Sequence[tuple[str, str]]) -> list[str]:
    """Return the path, less a format's suffix, for each recording's files. No two are the same.

    Each recording comes as its own path, and a longer one that is its alone. It goes without its suffix, unless that
    leaves the name or the stem of another. If even its whole path is another's, it takes the longer one.
    """
    paths = Counter(_folded(path) for path, _ in recordings)
    stems = Counter(_folded(without_media_suffix(path)) for path, _ in recordings)

    def choose(path: str, unique_path: str) -> str:
        stem = without_media_suffix(path)
        if stem != path and stems[_folded(stem)] == 1 and _folded(stem) not in paths:
            return stem
        return path if paths[_folded(path)] == 1 else unique_path

    return [choose(*recording) for recording in recordings]


def without_media_suffix(path: str) -> str:
    stem, suffix = os.path.splitext(path)
    return stem if suffix.lower() in MEDIA_SUFFIXES else path


def _folded(path: str) -> str:
    """Some file systems ignore case, and whether é is one character or two."""
    return unicodedata.normalize("NFC", path).casefold()
