"""The JSON transcripts in a folder, and the recordings that they are of."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from asr import OptionError
from serving.manifest import MEDIA_SUFFIXES

RESULTS_NAME = "results.jsonl"  # of a batch


def json_files(folder: Path) -> Iterator[Path]:
    """Yield each JSON file in the folder or below it, in order of name. Hidden files and folders are left out."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path.suffix.lower() == ".json" and path.is_file())


def recordings_of(transcripts: Iterable[Path]) -> dict[Path, str]:
    """Return each transcript's recording: as its batch names it, or a file of its name beside it, or else its stem."""
    wanted = {Path(os.path.abspath(path)): path for path in set(transcripts)}
    found: dict[Path, str] = {}
    for folder in sorted({folder for path in wanted for folder in path.parents}):  # the nearest batch comes last
        rows = ((folder / row["transcript"], row["audio"]) for row in finished_rows(folder))
        found |= {wanted[path]: audio for path, audio in rows if path in wanted}
    for folder in {path.parent for path in wanted.values() if path not in found}:
        found = {folder / f"{name}.json": str(path) for name, path in _media_by_name(folder).items()} | found
    return {path: found.get(path, path.stem) for path in wanted.values()}


def find_recordings(transcripts: Sequence[Path], audio: Path | None) -> dict[Path, Path]:
    """Return the recordings that can be found. `audio` is the only one, or the folder that has them."""
    if audio and not audio.is_dir():
        if len(transcripts) > 1:
            raise OptionError(f"several transcripts need a folder as --audio, and {audio} is none", "audio")
        return {transcripts[0]: audio}
    found, media_in = {}, cache(_media_by_name)
    for path, name in recordings_of(filter(Path.exists, transcripts)).items():
        folder = audio or path.parent
        if recording := folder / name if (folder / name).is_file() else media_in(folder).get(path.stem):
            found[path] = recording
    return found


def _media_by_name(folder: Path) -> dict[str, Path]:
    """Return the folder's recordings by their names, and by their stems."""
    media = sorted(path for path in folder.iterdir() if path.suffix.lower() in MEDIA_SUFFIXES)
    return {name: path for path in media for name in (path.stem, path.name)}


def finished_rows(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield the lines of a batch's results that name a transcript."""
    with suppress(OSError), (folder / RESULTS_NAME).open("rb") as results:
        for line in results:
            with suppress(ValueError, LookupError, TypeError):  # a failed row, or another program's file
                row = json.loads(line)
                if isinstance(row["transcript"], str) and isinstance(row["audio"], str):
                    yield row
