"""How many engines, each in a process of its own, share the prepared weights and the memory budget with this one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_engines = 1


def share_among(count: int) -> None:
    """Say so before any model is loaded."""
    global _engines
    _engines = count


def engines() -> int:
    return _engines


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """Keep the other engines waiting while this one makes a file, where the system allows it."""
    lock = None
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(lock := path.with_suffix(".lock").open("w"), fcntl.LOCK_EX)
    try:
        yield
    finally:
        if lock:
            lock.close()
