"""Public helpers for programs that put a front door on a `Transcriber`, as the command and the server do."""

from asr.core.checks import check_fields, check_range
from asr.core.children import child_command, child_environment, how_it_ended, take_standard_input
from asr.core.errors import SpokenLanguageError
from asr.core.files import WINDOWS, remove_abandoned_partials, remove_file, write_atomically
from asr.core.languages import NAMES as LANGUAGE_NAMES
from asr.core.languages import parse_language
from asr.core.memory import PeakMemory, release_memory_when
from asr.core.options import (
    MAX_BEAMS,
    MAX_HINT_CHARACTERS,
    MAX_HOTWORD_CHARACTERS,
    MAX_HOTWORDS,
    SPEAKER_COUNTS,
    split_at_commas,
    split_known_speaker,
)
from asr.core.settings import DEFAULT_DETECTOR, NAME_CLASSIFIER, parse_bytes
from asr.core.threads import PriorityThreadPools, on_daemon_thread, use_threads_of
from asr.text.marks import REDACTION_MARK
from asr.text.sentences import ends_sentence

__all__ = [
    "DEFAULT_DETECTOR",
    "LANGUAGE_NAMES",
    "MAX_BEAMS",
    "MAX_HINT_CHARACTERS",
    "MAX_HOTWORDS",
    "MAX_HOTWORD_CHARACTERS",
    "NAME_CLASSIFIER",
    "REDACTION_MARK",
    "SPEAKER_COUNTS",
    "WINDOWS",
    "PeakMemory",
    "PriorityThreadPools",
    "SpokenLanguageError",
    "check_fields",
    "check_range",
    "child_command",
    "child_environment",
    "ends_sentence",
    "how_it_ended",
    "on_daemon_thread",
    "parse_bytes",
    "parse_language",
    "release_memory_when",
    "remove_abandoned_partials",
    "remove_file",
    "split_at_commas",
    "split_known_speaker",
    "take_standard_input",
    "use_threads_of",
    "write_atomically",
]
