"""Keeping what is written about a recording from the accounts that cannot read the recording."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from asr.utils import write_atomically

OWNER_ALONE = -1  # in place of a group's id


def write_as_private_as(
    sources: Iterable[Path], path: Path, pieces: Iterable[bytes], scratch: Path | None = None
) -> None:
    """Write a file that is no easier to read than any of its sources, or than the file that it replaces."""
    group = _only_readers([*sources, path], path)

    def create(name: str, flags: int) -> int:
        descriptor = os.open(name, flags, 0o600 if group == OWNER_ALONE else 0o660)
        _restrict(Path(name), group)
        return descriptor

    write_atomically(path, pieces, scratch=scratch, opener=None if group is None else create)


def make_as_private_as(sources: Iterable[Path], path: Path) -> None:
    """Take away whatever access to a file the sources do not give."""
    _restrict(path, _only_readers(sources, path))


def make_private(path: Path) -> None:
    """Take away other accounts' access to a file or folder, if it exists."""
    if path.exists() and path.stat().st_mode & 0o077:
        path.chmod(path.stat().st_mode & 0o700)


def _only_readers(sources: Iterable[Path], path: Path) -> int | None:
    """Return the one group that can read all the sources, or OWNER_ALONE, or None if everyone can."""
    groups = set()
    for status, others_bit in _gates(sources, path):
        if not status.st_mode & others_bit:
            groups.add(status.st_gid if status.st_mode & (others_bit << 3) else OWNER_ALONE)
        if len(groups) > 1 or OWNER_ALONE in groups:
            return OWNER_ALONE
    return groups.pop() if groups else None


def _gates(sources: Iterable[Path], path: Path) -> Iterator[tuple[os.stat_result, int]]:
    """Yield each source and each folder above it, with the bit that lets others through.

    A folder that also holds `path` guards both alike, and is left out. So is a pipe, whose mode means nothing.
    """
    seen = {*Path(os.path.realpath(path)).parents}
    for source in sources:
        with suppress(OSError, ValueError):  # it is gone, or is no path
            if not stat.S_ISREG((status := source.stat()).st_mode):
                continue
            yield status, stat.S_IROTH
            for folder in Path(os.path.realpath(source)).parents:
                if folder in seen:
                    break
                seen.add(folder)
                yield folder.stat(), stat.S_IXOTH


def _restrict(path: Path, group: int | None) -> None:
    if group is None:
        return
    with suppress(PermissionError):  # we are not in that group
        if group not in (OWNER_ALONE, path.stat().st_gid):
            os.chown(path, -1, group)
    with suppress(PermissionError):  # the file system has no modes
        path.chmod(path.stat().st_mode & (0o770 if path.stat().st_gid == group else 0o700))
