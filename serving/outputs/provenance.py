"""Which files of an output folder Sayso wrote, and from which recordings, so that it replaces only its own work."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import xxhash

from asr import SaysoError
from serving.outputs.privacy import make_as_private_as, write_as_private_as

LOG_NAME = ".sayso-outputs"
UNKNOWN = "-"
FINGERPRINT_BLOCKS = 16
FINGERPRINT_BLOCK_BYTES = 2**16


class ProtectedFileError(SaysoError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} {reason}, and is left as it is; choose another place, or give --overwrite")


@dataclass(frozen=True)
class Origin:
    """A recording. It stays the same one if it is changed where it is, or moved unchanged."""

    location: str  # an absolute path, or a URL with no secret
    version: str | None = None  # of an object in a store, whose content is not at hand

    @property
    def place(self) -> str:
        return _digest(os.fsencode(self.location))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the size and of evenly spread blocks."""
        if self.version is not None:
            return _digest(self.version.encode())
        if not (os.path.isfile(self.location) and os.access(self.location, os.R_OK)):
            return UNKNOWN
        size = os.path.getsize(self.location)
        fingerprint = xxhash.xxh3_64(b"%d" % size)
        with open(self.location, "rb") as file:
            for offset in range(0, size, max(FINGERPRINT_BLOCK_BYTES, size // FINGERPRINT_BLOCKS)):
                file.seek(offset)
                fingerprint.update(file.read(FINGERPRINT_BLOCK_BYTES))
        return fingerprint.hexdigest()


class _Entry(NamedTuple):
    checksum: str  # of the output file. UNKNOWN while it is growing
    place: str = UNKNOWN
    fingerprint: str = UNKNOWN


class Provenance:
    """Files are named by their paths inside the folder. The log has a line of digests for each one written."""

    def __init__(self, folder: Path, overwrite: bool = False) -> None:
        self._folder, self._overwrite = folder, overwrite
        self._log = folder / LOG_NAME
        self._entries: defaultdict[str, list[_Entry]] = defaultdict(list)
        if self._log.exists():
            with self._log.open(encoding="ascii", errors="replace") as log:
                for key, *entry in filter(lambda fields: len(fields) == 4, map(str.split, log)):
                    self._entries[key].append(_Entry(*entry))

    def knows(self, name: str) -> bool:
        return _key(name) in self._entries

    def is_untouched(self, name: str) -> bool:
        """Whether the file is absent, empty, or as Sayso left it."""
        path, entries = self._folder / name, self._entries.get(_key(name), [])
        if not (os.path.isfile(path) and os.path.getsize(path)) or (entries and entries[-1].checksum == UNKNOWN):
            return True
        return _checksum(path) in {entry.checksum for entry in entries}

    def holds(self, name: str, content: bytes) -> bool:
        path = self._folder / name
        return os.path.isfile(path) and os.path.getsize(path) == len(content) and path.read_bytes() == content

    def fingerprint_of(self, name: str) -> str:
        """Return that of the recording which the file was made from."""
        return self._last_entry(name).fingerprint

    def is_of_another_recording(self, name: str, origin: Origin) -> bool:
        last = self._last_entry(name)
        if last.place in (UNKNOWN, origin.place) or not os.path.exists(self._folder / name):
            return False
        return origin.fingerprint not in (UNKNOWN, last.fingerprint)

    def check(self, name: str, origin: Origin | None = None) -> None:
        """Raise if replacing the file would lose someone's work, or another recording's transcript."""
        if self._overwrite:
            return
        if not self.is_untouched(name):
            reason = "has changed since it was written" if self.knows(name) else "is not known to be Sayso's own"
            raise ProtectedFileError(self._folder / name, reason)
        if origin and self.is_of_another_recording(name, origin):
            raise ProtectedFileError(self._folder / name, "is the transcript of another recording")

    def write(
        self,
        name: str,
        content: bytes,
        sources: Iterable[Path],
        origin: Origin | None = None,
        scratch: Path | None = None,
    ) -> None:
        """Write a file that has passed `check`, for those who can read its sources.

        The log comes first, so that a crash leaves no file unknown.
        """
        self._note(name, _digest(content), origin)
        write_as_private_as(sources, self._folder / name, [content], scratch)

    def take(self, name: str, file: Path, sources: Iterable[Path], origin: Origin | None = None) -> None:
        """Do the same for a large file, which is moved into its place."""
        self._note(name, _checksum(file), origin)
        make_as_private_as([*sources, self._folder / name], file)
        os.replace(file, self._folder / name)

    def _note(self, name: str, checksum: str, origin: Origin | None) -> None:
        entry = self._last_entry(name)._replace(checksum=checksum)
        self._append(name, entry._replace(place=origin.place, fingerprint=origin.fingerprint) if origin else entry)

    def begin_growing(self, name: str) -> None:
        self._append(name, _Entry(UNKNOWN))

    def end_growing(self, name: str) -> None:
        self._append(name, _Entry(_checksum(self._folder / name)))

    def _last_entry(self, name: str) -> _Entry:
        return self._entries.get(_key(name), [_Entry(UNKNOWN)])[-1]

    def _append(self, name: str, entry: _Entry) -> None:
        if self.knows(name) and entry == self._last_entry(name):
            return
        with self._log.open("a", encoding="ascii") as log:
            log.write(f"\n{_key(name)} {' '.join(entry)}")  # a line that a crash cut short spoils no other
            log.flush()
            os.fsync(log.fileno())
        self._entries[_key(name)].append(entry)


def _key(name: str) -> str:
    return _digest(os.fsencode(name))


def _digest(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()  # type: ignore[arg-type]
