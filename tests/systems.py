"""What some tests need, and not every system has."""

import os
import sys

import pytest

WINDOWS = sys.platform == "win32"

posix_only = pytest.mark.skipif(WINDOWS, reason="needs POSIX's signals, limits, pipes or file modes")

# Only Linux has names that are not valid Unicode.
ODD_NAME = os.fsdecode(b"caf\xe9") if sys.platform == "linux" else "cafø"
