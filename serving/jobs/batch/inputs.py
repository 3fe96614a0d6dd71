"""The recordings that a folder or a manifest names."""

import logging
import os
import posixpath
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from asr import InputError, OptionError
from asr.utils import WINDOWS
from serving.jobs.batch import storage
from serving.manifest import MEDIA_SUFFIXES, Row, option_values, read_manifest, spelled_as_on_disk
from serving.outputs.provenance import Origin
from serving.urls import without_secrets

log = logging.getLogger("sayso")

_LOOKUPS_AT_ONCE = 32  # each object in a manifest costs a round trip to its store
_ROWS_AT_ONCE = 512
LOG_EVERY_SECONDS = 10
# In one part of a path: a forbidden character, a last one that would be dropped, or the start of a device's name.
_NOT_ON_WINDOWS = re.compile(
    r"""[<>:"\\|?*\x00-\x1f] | [. ]\Z | \A(?=(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³])[ ]*(\.|\Z)).""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class BatchItem:
    """One row of the job."""

    audio: str  # as the user knows it: the manifest's cell less any secret, or the path inside the folder
    location: str  # an absolute path or a URL
    stem: str  # its place in the output folder, which other items may share
    stamp: storage.Stamp | None
    line: int | None = None
    options: dict[str, Any] = field(default_factory=dict)  # the row's own
    columns: dict[str, Any] = field(default_factory=dict)
    fault: str | None = None  # why the row cannot even be tried
    transcript_path: str = ""  # inside the output folder. The batch state gives it, once all rows are known
    checkpoint: Path | None = None

    @property
    def size_bytes(self) -> int:
        return self.stamp.size_bytes if self.stamp else 0

    @cached_property
    def origin(self) -> Origin:
        if not storage.is_url(self.location):
            return Origin(self.location)
        return Origin(without_secrets(self.location), repr(tuple(self.stamp)) if self.stamp else None)


def list_items(source: str, scratch: Path, may_be_empty: bool = False) -> Iterator[BatchItem]:
    if storage.is_folder(source):
        folder = source if storage.is_url(source) else os.path.abspath(source)
        return _counting_aloud(_folder_items(folder, may_be_empty))
    if _suffix(source) in MEDIA_SUFFIXES:
        raise OptionError(f"{source} is a recording, and batch takes a folder or a manifest; use transcribe FILE")
    return _counting_aloud(_manifest_items(source, scratch))


def _counting_aloud(items: Iterator[BatchItem]) -> Iterator[BatchItem]:
    """Looking up every file can take minutes on a network, and must not pass for a hang."""
    logged = time.monotonic()
    for count, item in enumerate(items, start=1):
        if time.monotonic() - logged >= LOG_EVERY_SECONDS:
            logged = time.monotonic()
            log.info("%s rows looked up so far", f"{count:,}")
        yield item


def folder_items(folder: str, other_suffixes: set[str]) -> Iterator[BatchItem]:
    """Yield the recordings in a folder and below it, and add the suffixes of the other files to the set."""
    folder = folder if storage.is_url(folder) else os.path.abspath(folder)
    for name, stamp in storage.files_under(folder):
        suffix = _suffix(name)
        if isinstance(stamp, OSError):
            fault = f"{name or folder}: the folder cannot be read ({stamp.strerror})"
            yield BatchItem(name, posixpath.join(folder, name), _safe_stem(name), None, fault=fault)
        elif suffix in MEDIA_SUFFIXES:
            yield BatchItem(name, posixpath.join(folder, name), _safe_stem(name), stamp)
        else:
            other_suffixes.add(f"*{suffix}" if suffix else "those with no suffix")


def _folder_items(folder: str, may_be_empty: bool) -> Iterator[BatchItem]:
    found, other_suffixes = False, set[str]()
    for item in folder_items(folder, other_suffixes):
        found = True
        yield item
    if not (found or may_be_empty):
        raise InputError(f"{folder}: no audio or video files; to use files with other names, list them in a manifest")
    if other_suffixes:
        log.info("Leaving out files not named like audio or video: %s", ", ".join(sorted(other_suffixes)[:20]))


def _manifest_items(manifest: str, scratch: Path) -> Iterator[BatchItem]:
    is_url = storage.is_url(manifest)
    folder = posixpath.dirname(_without_query(manifest)) if is_url else os.path.dirname(os.path.abspath(manifest))
    with storage.on_disk(manifest, scratch, _suffix(manifest)) as path, ExitStack() as stack:
        pool = ThreadPoolExecutor(_LOOKUPS_AT_ONCE)
        stack.callback(pool.shutdown, cancel_futures=True)
        rows = read_manifest(path, name=manifest)
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            locations = [_locate(row.fields["audio"].strip(), folder) for row in some]
            stamps = (pool.map if any(map(storage.is_url, locations)) else map)(storage.stamp_of, locations)
            for row, location, stamp in zip(some, locations, stamps, strict=True):
                yield _row_item(row, location, stamp, folder)


def _locate(audio: str, folder: str) -> str:
    if storage.is_url(audio):
        return audio
    # A store has no folders, so it would take ".." for part of a name.
    if storage.is_url(folder) and not os.path.isabs(audio):
        scheme, path = folder.split("://", 1)
        return f"{scheme}://{posixpath.normpath(f'{path}/{audio}')}"
    return os.path.join(folder, spelled_as_on_disk(audio, folder))


def _row_item(row: Row, location: str, stamp: storage.Stamp | None, folder: str) -> BatchItem:
    columns = {name: without_secrets(cell) if isinstance(cell, str) else cell for name, cell in row.fields.items()}
    columns = {name: cell for name, cell in columns.items() if not re.fullmatch("redact[ _-]phrases", name)}
    audio = columns.pop("audio").strip()
    prefix = (posixpath if storage.is_url(folder) else os.path).join(folder, "")
    inside_folder = _without_query(location).removeprefix(prefix)
    stem = _safe_stem(without_secrets(inside_folder).split("://")[-1])
    return BatchItem(audio, location, stem, stamp, row.line, option_values(row), columns)


def _safe_stem(path: str) -> str:
    """Return a relative path that stays inside the output folder, is valid text, and that this system allows."""
    parts = os.path.splitdrive(path)[1].replace(os.sep, "/").replace("\0", "").split("/")
    names = [part.encode(errors="replace").decode() for part in parts if part not in ("", ".", "..")]
    return "/".join(map(_allowed_on_windows, names) if WINDOWS else names)


def _allowed_on_windows(name: str) -> str:
    """Escape as in a URL. Names from a store or a manifest may hold anything, and after a colon is a hidden stream."""
    return _NOT_ON_WINDOWS.sub(lambda match: f"%{ord(match[0]):02X}", name)


def _suffix(location: str) -> str:
    return os.path.splitext(_without_query(location))[1].lower()


def _without_query(location: str) -> str:
    return location.partition("?")[0] if location.startswith(("http://", "https://")) else location
