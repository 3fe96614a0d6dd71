"""Opening a text that is to be aligned: a saved transcript, subtitles, or plain text."""

import os
import re

from asr.core.errors import InputError
from asr.core.results import Transcript
from asr.formats.reader import DOCUMENTS, parse_file, read_file
from asr.formats.script_lines import from_lines
from asr.text.words import has_letters

MAX_SCRIPT_CHARACTERS = 3_000_000  # about 50 hours of English
NOTE = re.compile(r"\[[^\[\]]{0,200}\]")  # such as [Music] or [00:12:03], which nobody says


def read_script(path: str | os.PathLike[str]) -> Transcript:
    """Open whatever `read_transcript` does, or plain text, which gives a segment with no times for each line."""
    return parse_script(read_file(path), str(path))


def parse_script(content: bytes | str, name: str = "the text") -> Transcript:
    """Read a file's bytes as `read_script` does, or its text. `name` is what messages call it."""
    content = content.encode(errors="replace") if isinstance(content, str) else content
    for signature, kind in DOCUMENTS.items():
        if content.startswith(signature):
            raise InputError(f"{name}: this is a {kind} document; save it as plain text")
    transcript = parse_file(content, name, _from_plain_text)
    check_script(transcript, name)
    return transcript


def check_script(transcript: Transcript, name: str = "the text") -> None:
    _check_length(transcript.text, f"{name}: ")
    if not has_letters(transcript.text):
        raise InputError(f"{name}: it has no words to align")
    if not any(has_letters(NOTE.sub("", segment.text)) for segment in transcript.segments):
        raise InputError(f"{name}: all of its words are in square brackets, which mark what is not said; remove them")


def _from_plain_text(text: str) -> Transcript:
    _check_length(text)  # before its lines are taken apart, which is slow
    return from_lines(text)


def _check_length(text: str, prefix: str = "") -> None:
    if len(text) > MAX_SCRIPT_CHARACTERS:
        raise InputError(f"{prefix}it has {len(text):,} characters, and the limit is {MAX_SCRIPT_CHARACTERS:,}")
