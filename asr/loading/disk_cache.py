"""The user's cache folder: things that are slow to make, and that can always be made again.

An entry is a JSON index and then its tensors, each starting on a cache line, so that one read makes them ready for use.
It is not safetensors, which aligns no tensor so, and copies each one out of the bytes that were read ahead.
One that is missing or damaged is simply not found, and one that cannot be written is simply not kept.
"""

import functools
import json
import logging
import os
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import torch
import xxhash
from torch import Tensor

from asr.core.errors import SaysoError
from asr.core.files import remove_abandoned_partials
from asr.core.settings import parse_bytes
from asr.loading import entry_files
from asr.loading.entry_files import ALIGNMENT_BYTES, folder

log = logging.getLogger("sayso")

SIZE_VARIABLE = "TRANSCRIBE_CACHE_SIZE"
DEFAULT_SIZE = "20GB"
KINDS = ("kernels", "weights", "profiles")  # a folder each. Eviction touches no other
ENTRY_PATTERN = "[0-9a-f]" * 32
INDEX_LENGTH_BYTES = 8


@functools.cache
def code_version(*packages: str) -> str:
    """Return a digest that changes with these packages of ours, or the libraries that do their arithmetic."""
    root = Path(__file__).parents[1]
    sources = [path.read_bytes() for package in packages for path in sorted((root / package).rglob("*.py"))]
    return xxhash.xxh3_64_hexdigest(b"".join(sources) + f"{torch.__version__} {metadata.version('numba')}".encode())


class Entry:
    """A file for one key. An entry of another version is not found either, and its successor takes its place."""

    def __init__(self, kind: str, *key: object, version: str) -> None:
        self.path = entry_files.path_of(kind, key)
        self._version = version

    def read(self) -> bytes | None:
        tensors = self.read_tensors()
        return tensors["bytes"].numpy().tobytes() if tensors else None

    def write(self, data: bytes) -> None:
        self.write_tensors({"bytes": torch.frombuffer(bytearray(data), dtype=torch.uint8)})

    def read_tensors(self) -> dict[str, Tensor]:
        """Return the entry's tensors, or none if it is not found."""
        if (contents := entry_files.read(self.path)) is None:
            return {}
        start = INDEX_LENGTH_BYTES + int.from_bytes(contents[:INDEX_LENGTH_BYTES].tobytes())
        version, index = json.loads(contents[INDEX_LENGTH_BYTES:start].tobytes())
        if version != self._version:
            return {}
        memory, tensors = torch.from_numpy(contents), {}
        for name, dtype, shape, size_bytes in index:
            start += -start % ALIGNMENT_BYTES
            tensors[name] = memory[start : start + size_bytes].view(getattr(torch, dtype)).view(shape)
            start += size_bytes
        return tensors

    def write_tensors(self, tensors: dict[str, Tensor]) -> None:
        """Replace the entry atomically, and then bring the cache within its size."""
        max_bytes = parse_bytes(os.environ.get(SIZE_VARIABLE) or DEFAULT_SIZE, SIZE_VARIABLE)
        if sum(tensor.nbytes for tensor in tensors.values()) > max_bytes:
            log.warning("A model is too large for the cache, so every start prepares it again; raise %s", SIZE_VARIABLE)
            return
        try:
            entry_files.write(self.path, self._pieces(tensors))
            _evict(max_bytes)
        except OSError as error:
            log.debug("Not caching %s: %s", self.path, error)

    def _pieces(self, tensors: dict[str, Tensor]) -> Iterator[bytes | memoryview]:
        index = [(name, str(each.dtype).split(".")[1], each.shape, each.nbytes) for name, each in tensors.items()]
        header = json.dumps([self._version, index]).encode()
        yield len(header).to_bytes(INDEX_LENGTH_BYTES) + header
        last_bytes = INDEX_LENGTH_BYTES + len(header)
        for tensor in tensors.values():
            yield bytes(-last_bytes % ALIGNMENT_BYTES)
            yield tensor.contiguous().view(-1).view(torch.uint8).numpy().data
            last_bytes = tensor.nbytes


def _evict(max_bytes: int) -> None:
    """Delete the least recently used entries until the rest fit."""
    entries = {path: path.stat() for path in _entries()}
    kept_bytes = 0
    for path in sorted(entries, key=lambda path: -entries[path].st_mtime_ns):
        kept_bytes += entries[path].st_size
        if kept_bytes > max_bytes:
            path.unlink(missing_ok=True)


def cache_bytes() -> int:
    return sum(path.stat().st_size for path in _entries())


def clear_cache() -> int:
    """Delete every entry, and return how many bytes that freed. A running model is not affected."""
    freed_bytes = cache_bytes()
    try:
        for path in _entries():
            path.unlink(missing_ok=True)
    except OSError as error:
        raise SaysoError(f"cannot delete {error.filename}: {error.strerror}") from error
    for kind in KINDS:
        remove_abandoned_partials(folder() / kind)
    return freed_bytes


def _entries() -> list[Path]:
    """The user may have chosen a folder that holds other things too, so nothing but entries is ever touched."""
    return [path for kind in KINDS for path in (folder() / kind).glob(ENTRY_PATTERN)]
