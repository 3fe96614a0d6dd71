"""Measuring and emptying the disk cache."""

from pathlib import Path

from asr.core.errors import SaysoError
from asr.core.files import remove_abandoned_partials
from asr.loading import disk_cache


def size_bytes() -> int:
    return sum(path.stat().st_size for path in _entries())


def clear() -> int:
    """Delete every entry, and return how many bytes that freed. A running model is not affected."""
    freed_bytes = size_bytes()
    try:
        for path in _entries():
            path.unlink(missing_ok=True)
    except OSError as error:
        raise SaysoError(f"cannot delete {error.filename}: {error.strerror}") from error
    for kind in disk_cache.KINDS:
        remove_abandoned_partials(disk_cache.folder() / kind)
    return freed_bytes


def _entries() -> list[Path]:
    """The user may have chosen a folder that holds other things too, so nothing but entries is ever touched."""
    return [path for kind in disk_cache.KINDS for path in (disk_cache.folder() / kind).glob(disk_cache.ENTRY_PATTERN)]
