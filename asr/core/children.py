"""Child processes of our own: starting one, and what it does first."""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import BinaryIO

# On Windows a crash is an exit status.
_WINDOWS_CRASHES = {0xC0000005: "Access violation", 0xC000001D: "Illegal instruction", 0xC00000FD: "Stack overflow"}


def child_command(module: str) -> list[str]:
    """Return the command that runs a module, to be started with `child_environment`."""
    return [sys.executable, "-P", "-m", module]


def child_environment() -> dict[str, str]:
    """Return our environment, with the import path that we have now, and with UTF-8 for messages."""
    import_path = os.pathsep.join([*(entry or os.curdir for entry in sys.path), str(Path(__file__).parents[2])])
    return os.environ | {"PYTHONPATH": import_path, "PYTHONIOENCODING": "utf-8"}


def how_it_ended(status: int) -> str:
    return str(signal.strsignal(-status)) if status < 0 else _WINDOWS_CRASHES.get(status, f"status {status}")


def take_standard_input(buffering: int = -1) -> BinaryIO:
    """Return standard input under a new descriptor, and leave the null device in its place.

    On Windows, a library that loads looks at standard input, and hangs for as long as any thread is reading that.
    """
    taken = open(os.dup(sys.stdin.fileno()), "rb", buffering)  # noqa: SIM115
    with open(os.devnull, "rb") as null:
        os.dup2(null.fileno(), sys.stdin.fileno())
    return taken


def exit_with_parent() -> None:
    """End this process as soon as its standard input ends, as it does when the parent dies."""

    def watch(lifeline: BinaryIO) -> None:
        lifeline.read(1)
        os._exit(1)

    threading.Thread(target=watch, args=[take_standard_input(buffering=0)], daemon=True).start()
