"""The user's cache folder: things that are slow to make, and that can always be made again.

An entry is a checksum and then its bytes. One that is missing or damaged is simply not found, and one that cannot be
written is simply not kept.
"""

import functools
import json
import logging
import math
import os
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import numpy as np
import torch
import xxhash
from torch import Tensor

from asr.core.files import write_atomically

log = logging.getLogger("sayso")

CHECKSUM_BYTES = 16
ALIGN_BYTES = 64


def folder() -> Path:
    import platformdirs  # a bare GPU machine may lack it, and keeps nothing here

    return Path(os.environ.get("TRANSCRIBE_CACHE_DIR") or platformdirs.user_cache_dir("sayso")).expanduser()


@functools.cache
def code_version(*packages: str) -> str:
    """Changes whenever these packages of ours, or the libraries that do their arithmetic, do."""
    root = Path(__file__).parents[1]
    sources = [path.read_bytes() for package in packages for path in sorted((root / package).rglob("*.py"))]
    return xxhash.xxh3_64_hexdigest(b"".join(sources) + f"{torch.__version__} {metadata.version('numba')}".encode())


class Entry:
    """The version seeds the checksum. So an outdated entry is not found either, and its successor takes its place."""

    def __init__(self, kind: str, *key: object, version: str) -> None:
        self.path = folder() / kind / xxhash.xxh3_128_hexdigest(repr(key).encode())
        self._seed = xxhash.xxh3_64_intdigest(version.encode())

    def read(self) -> np.ndarray | None:
        """The entry's bytes, starting on a cache line."""
        try:
            with self.path.open("rb") as file:
                checksum, size = file.read(CHECKSUM_BYTES), max(0, self.path.stat().st_size - CHECKSUM_BYTES)
                # Read rather than mapped: NumPy asks for huge pages, which matter when every step reads every weight.
                room = np.empty(size + ALIGN_BYTES, dtype=np.uint8)
                data = room[-room.ctypes.data % ALIGN_BYTES :][:size]
                file.readinto(data.data)
        except OSError:
            return None
        return data if xxhash.xxh3_128_digest(data.data, self._seed) == checksum else None

    def write(self, pieces: Iterable[bytes | memoryview]) -> None:
        pieces, checksum = list(pieces), xxhash.xxh3_128(seed=self._seed)
        for piece in pieces:
            checksum.update(piece)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, [checksum.digest(), *pieces])
        except OSError as error:
            log.debug("Not caching %s: %s", self.path, error)

    def read_tensors(self) -> dict[str, Tensor]:
        data = self.read()
        if data is None:
            return {}
        offset = int.from_bytes(data[:8].tobytes(), "little") + 8
        tensors = {}
        for name, dtype_name, shape in json.loads(data[8:offset].tobytes()):
            dtype = getattr(torch, dtype_name)
            offset += -offset % ALIGN_BYTES
            size = math.prod(shape) * dtype.itemsize
            tensors[name] = torch.from_numpy(data[offset : offset + size]).view(dtype).view(shape)
            offset += size
        return tensors

    def write_tensors(self, tensors: dict[str, Tensor]) -> None:
        index = [(name, str(tensor.dtype).removeprefix("torch."), tensor.shape) for name, tensor in tensors.items()]
        header = json.dumps(index).encode()
        pieces: list[bytes | memoryview] = [len(header).to_bytes(8, "little"), header]
        offset = 8 + len(header)
        for tensor in tensors.values():
            pieces += [bytes(-offset % ALIGN_BYTES), tensor.contiguous().view(-1).view(torch.uint8).numpy().data]
            offset += -offset % ALIGN_BYTES + tensor.nbytes
        self.write(pieces)
