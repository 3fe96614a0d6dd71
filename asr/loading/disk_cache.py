"""The user's cache folder: things that are slow to make, and that can always be made again.

An entry is a safetensors file with a checksum. One that is missing or damaged is simply not found, and one that cannot
be written is simply not kept.
"""

import functools
import logging
import os
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from asr.core.files import partial_path, remove_abandoned_partials
from asr.core.settings import parse_bytes
from asr.kernels.reference import CACHE_LINE_BYTES, host_buffer

log = logging.getLogger("sayso")

SIZE_VARIABLE = "TRANSCRIBE_CACHE_SIZE"
DEFAULT_SIZE = "20GB"
KINDS = ("kernels", "weights", "profiles")  # a folder each. Eviction touches no other
ENTRY_PATTERN = "[0-9a-f]" * 32


def folder() -> Path:
    import platformdirs  # a bare GPU machine may lack it, and keeps nothing here

    return Path(os.environ.get("TRANSCRIBE_CACHE_DIR") or platformdirs.user_cache_dir("sayso")).expanduser()


@functools.cache
def code_version(*packages: str) -> str:
    """Return a digest that changes with these packages of ours, or the libraries that do their arithmetic."""
    root = Path(__file__).parents[1]
    sources = [path.read_bytes() for package in packages for path in sorted((root / package).rglob("*.py"))]
    return xxhash.xxh3_64_hexdigest(b"".join(sources) + f"{torch.__version__} {metadata.version('numba')}".encode())


class Entry:
    """A file for one key. An entry of another version is not found either, and its successor takes its place."""

    def __init__(self, kind: str, *key: object, version: str) -> None:
        self.path = folder() / kind / xxhash.xxh3_128_hexdigest(repr(key).encode())
        self._version = version

    def read(self) -> bytes | None:
        tensors = self.read_tensors()
        return tensors["bytes"].numpy().tobytes() if tensors else None

    def write(self, data: bytes) -> None:
        self.write_tensors({"bytes": torch.frombuffer(bytearray(data), dtype=torch.uint8)})

    def read_tensors(self) -> dict[str, Tensor]:
        """Return the entry's tensors, or none if it is not found."""
        try:
            with safe_open(self.path, "pt", backend="pread") as file:
                stored = file.metadata() or {}
                if stored.get("version") != self._version:
                    return {}
                # Copied and not mapped: every step reads every weight, so huge pages and aligned tensors matter.
                names, tensors = file.offset_keys(), {}
                room = host_buffer(self.path.stat().st_size + len(names) * CACHE_LINE_BYTES)
                for name in names:
                    tensor = file.get_tensor(name)
                    tensors[name] = room[: tensor.nbytes].view(tensor.dtype).view(tensor.shape).copy_(tensor)
                    room = room[tensor.nbytes + -tensor.nbytes % CACHE_LINE_BYTES :]
        except (OSError, SafetensorError):
            return {}
        with suppress(OSError):
            os.utime(self.path)  # eviction goes by this
        return tensors if _checksum(tensors) == stored.get("checksum") else {}

    def write_tensors(self, tensors: dict[str, Tensor]) -> None:
        """Replace the entry atomically, and then bring the cache within its size."""
        max_bytes = parse_bytes(os.environ.get(SIZE_VARIABLE) or DEFAULT_SIZE, SIZE_VARIABLE)
        if sum(tensor.nbytes for tensor in tensors.values()) > max_bytes:
            log.warning("A model is too large for the cache, so every start prepares it again; raise %s", SIZE_VARIABLE)
            return
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        partial = partial_path(self.path.parent)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            remove_abandoned_partials(self.path.parent)
            save_file(tensors, partial, {"version": self._version, "checksum": _checksum(tensors)})
            partial.replace(self.path)
            _evict(max_bytes)
        except (OSError, SafetensorError) as error:
            log.debug("Not caching %s: %s", self.path, error)
        finally:
            with suppress(OSError):
                partial.unlink()


def _checksum(tensors: dict[str, Tensor]) -> str:
    checksum = xxhash.xxh3_128()
    for name, tensor in sorted(tensors.items()):
        checksum.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        checksum.update(tensor.view(-1).view(torch.uint8).numpy().data)
    return checksum.hexdigest()


def _evict(max_bytes: int) -> None:
    """Delete the least recently used entries until the rest fit."""
    entries = {path: path.stat() for kind in KINDS for path in (folder() / kind).glob(ENTRY_PATTERN)}
    kept_bytes = 0
    for path in sorted(entries, key=lambda path: -entries[path].st_mtime_ns):
        kept_bytes += entries[path].st_size
        if kept_bytes > max_bytes:
            path.unlink(missing_ok=True)
