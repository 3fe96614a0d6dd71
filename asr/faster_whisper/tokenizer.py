"""The lists that programs take from faster-whisper's module of this name."""

from asr.core.languages import NAMES

_TASKS = ("transcribe", "translate")
_LANGUAGE_CODES = tuple(NAMES)
