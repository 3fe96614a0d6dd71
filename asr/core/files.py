"""Writing a file so that it is either whole or absent, and deleting one, also where open files stand in the way."""

import os
import secrets
import shutil
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

WINDOWS = sys.platform == "win32"

# Windows neither replaces nor deletes a file that is open. Virus scanners and indexers open each new one briefly.
REPLACE_WAIT_SECONDS = 5
DELETE_WAIT_SECONDS = 24 * 3600  # a download, or a long recording's transcription


def partial_path(folder: Path) -> Path:
    """Return a new name for a file that is being written, which `remove_abandoned_partials` knows."""
    return folder / f".sayso-{os.getpid()}-{secrets.token_hex(8)}.partial"


def write_atomically(
    path: Path,
    pieces: Iterable[bytes | memoryview],
    *,
    scratch: Path | None = None,
    opener: Callable[[str, int], int] | None = None,
) -> None:
    """Write a file, or replace its content and keep its mode. It is made in `scratch`, or else beside its place.

    An `opener` is as for `open`, and chooses the mode itself.
    """
    path = Path(os.path.realpath(path))  # a link stays a link
    partial = partial_path(scratch or path.parent)
    try:
        with open(partial, "xb", opener=opener) as file:
            if not (opener or WINDOWS):  # whose only mode is read-only, and such a file is not replaced
                with suppress(FileNotFoundError):
                    shutil.copymode(path, partial)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        _once_closed(lambda: os.replace(partial, path), REPLACE_WAIT_SECONDS if WINDOWS else 0)
    finally:
        remove_file(partial)


def remove_file(path: Path) -> None:
    """Delete a file, if it exists. On Windows, one that is open is deleted in the background once it is closed."""

    def remove_later() -> None:
        with suppress(OSError):
            _once_closed(path.unlink, DELETE_WAIT_SECONDS)

    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        if not WINDOWS:
            raise
        threading.Thread(target=remove_later, name="sayso-deleting", daemon=True).start()


def _once_closed(action: Callable[[], None], seconds: float) -> None:
    if not seconds:
        return action()
    import tenacity

    tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(PermissionError),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_exponential(0.01, max=1),
        reraise=True,
    )(action)


def remove_abandoned_partials(folder: Path) -> None:
    """Delete the half-written files that killed processes have left in a folder."""
    import psutil

    for partial in folder.glob(".sayso-*-*.partial"):
        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(partial.name.split("-")[1])):
                partial.unlink()
