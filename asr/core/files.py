"""Writing a file so that it is either whole or absent."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.writelines(pieces)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
