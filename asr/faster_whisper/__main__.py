"""Run an installed program that was written for faster-whisper on Sayso, unchanged."""

import sys
from importlib.metadata import entry_points

from asr.faster_whisper import redirect_imports

USAGE = "usage: python -m asr.faster_whisper COMMAND [ARGUMENTS...], such as whisper-ctranslate2 talk.mp3"

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(USAGE)
    del sys.argv[0]
    command = next(iter(entry_points(group="console_scripts", name=sys.argv[0])), None)
    if command is None:
        sys.exit(f"the command {sys.argv[0]} is not installed for {sys.executable}")
    redirect_imports()
    sys.exit(command.load()())
