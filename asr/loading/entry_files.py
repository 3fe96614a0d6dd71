"""The disk cache's files as bytes. This needs no torch, so they can be read while torch is being imported.

A file ends in a checksum of all that comes before.
"""

import mmap
import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xxhash

from asr.core.files import partial_path, remove_abandoned_partials
from asr.loading import sharing

ALIGNMENT_BYTES = 64  # a cache line
CHECKSUM_BYTES = 16
MADV_COLLAPSE = 25  # Linux's, which joins the small pages that are cached. Python has no name for it


def folder() -> Path:
    import platformdirs  # a bare GPU machine may lack it, and keeps nothing here

    return Path(os.environ.get("TRANSCRIBE_CACHE_DIR") or platformdirs.user_cache_dir("sayso")).expanduser()


def path_of(kind: str, key: object) -> Path:
    return folder() / kind / xxhash.xxh3_128_hexdigest(repr(key).encode())


def write(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    """Replace a file atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_partials(path.parent)
    partial, checksum = partial_path(path.parent), xxhash.xxh3_128()
    try:
        with partial.open("xb") as file:
            for piece in pieces:
                checksum.update(piece)
                file.write(piece)
            file.write(checksum.digest())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> np.ndarray | None:
    """Return a file's bytes, starting on a cache line, or None if it is missing or damaged."""
    if not (_reading_ahead and path.parent.name == "weights"):
        return _read_now(path)
    wait([ahead.contents for ahead in _reading_ahead])  # all of them, or a model's memory profile would count others
    contents = _reading_ahead[-1].take(path)
    return _read_now(path) if contents is None else contents


def bytes_read_ahead() -> int:
    """Return the memory of the weights that no model has asked for yet."""
    return sum(each.size for ahead in _reading_ahead for each in ahead.contents.result().values() if each is not None)


def _read_now(path: Path) -> np.ndarray | None:
    # One read and one digest, since a thread waits for the GIL after each call.
    try:
        with path.open("rb") as file:
            memory = _mapped(file) if sharing.engines() > 1 else _copied(file)
    except (OSError, ValueError):  # an empty file cannot be mapped
        return None
    with suppress(OSError):
        os.utime(path)  # eviction goes by this
    contents, checksum = memory[:-CHECKSUM_BYTES], memory[-CHECKSUM_BYTES:]
    return contents if xxhash.xxh3_128(contents.data).digest() == checksum.tobytes() else None


def _copied(file: BinaryIO) -> np.ndarray:
    """Every step reads every weight, and NumPy asks for huge pages, which a mapped file seldom gets."""
    size_bytes = os.fstat(file.fileno()).st_size
    memory = np.empty(size_bytes + ALIGNMENT_BYTES, np.uint8)
    memory = memory[-memory.ctypes.data % ALIGNMENT_BYTES :][:size_bytes]
    # Faults taken inside the read would lock the whole address space, and hold up the imports beside it.
    memory[:: mmap.PAGESIZE] = 0
    file.readinto(memory.data)  # type: ignore[attr-defined]
    return memory


def _mapped(file: BinaryIO) -> np.ndarray:
    """All processes that map a file share its memory. An entry is replaced and never changed, so that is safe."""
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(OSError):  # only newer kernels, and some file systems, give a file huge pages
            mapping.madvise(mmap.MADV_HUGEPAGE)
            mapping.madvise(MADV_COLLAPSE)
    return np.frombuffer(mapping, np.uint8)


class _ReadAhead:
    """The weights of these names, read on another thread."""

    def __init__(self, names: list[str]) -> None:
        self.asked_for: list[str] = []
        paths = {name: folder() / "weights" / name for name in names}
        thread = ThreadPoolExecutor(1, "sayso-reading")
        self.contents = thread.submit(lambda: {name: _read_now(path) for name, path in paths.items()})
        thread.shutdown(wait=False)

    def take(self, path: Path) -> np.ndarray | None:
        self.asked_for.append(path.name)
        contents = self.contents.result()
        if path.name not in contents:  # the guess was wrong, so the rest would only take up the budget
            contents.clear()
        return contents.pop(path.name, None)


_reading_ahead: list[_ReadAhead] = []


@contextmanager
def reading_ahead(key: object, most: int | None = None) -> Iterator[None]:
    """Start to read the weights that were asked for the last time that this block ran with this key.

    Which weights a model needs is known only once torch is there. A wrong guess costs time, and changes nothing else.
    What an inner block asks for is that block's own.
    """
    list_path = path_of("profiles", ("weights read", key))
    stored = _read_now(list_path)
    names = [] if stored is None else stored.tobytes().decode().split()
    ahead = _ReadAhead(names)
    _reading_ahead.append(ahead)
    try:
        yield
    finally:
        _reading_ahead.remove(ahead)
    if (asked_for := ahead.asked_for[:most]) != names:
        with suppress(OSError):
            write(list_path, [" ".join(asked_for).encode()])
