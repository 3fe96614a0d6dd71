"""Writing a file so that it is either whole or absent."""

import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def partial_path(folder: Path) -> Path:
    """Return a new name for a file that is being written, which `remove_abandoned_partials` knows."""
    return folder / f".sayso-{os.getpid()}-{secrets.token_hex(8)}.partial"


def write_atomically(path: Path, pieces: Iterable[bytes | memoryview], *, scratch: Path | None = None) -> None:
    """Write a file, or replace its content and keep its mode. It is made in `scratch`, or else beside its place."""
    path = Path(os.path.realpath(path))  # a link stays a link
    partial = partial_path(scratch or path.parent)
    try:
        with partial.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned_partials(folder: Path) -> None:
    """Delete the half-written files that killed processes have left in a folder."""
    import psutil

    for partial in folder.glob(".sayso-*-*.partial"):
        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(partial.name.split("-")[1])):
                partial.unlink()
