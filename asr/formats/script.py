"""Opening a text that is to be aligned: a saved transcript, subtitles, or plain text."""

import os
import re
from pathlib import Path

from asr.core.errors import InputError
from asr.core.results import Transcript
from asr.formats.reader import MAX_TRANSCRIPT_BYTES, decode_text, is_json, parse_transcript
from asr.formats.script_lines import from_lines
from asr.formats.subtitle_reader import from_subtitles, has_cues
from asr.text.words import has_letters

MAX_SCRIPT_CHARACTERS = 3_000_000  # about 50 hours of English
NOTE = re.compile(r"\[[^\[\]]{0,200}\]")  # such as [Music] or [00:12:03], which nobody says
_DOCUMENTS = {b"PK\x03\x04": "Word or OpenDocument", b"\xd0\xcf\x11\xe0": "Word", b"%PDF-": "PDF", b"{\\rtf": "RTF"}


def read_script(path: str | os.PathLike[str]) -> Transcript:
    """Open whatever `read_transcript` does, or plain text, which gives a segment with no times for each line."""
    try:
        with Path(path).open("rb") as file:
            return parse_script(file.read(MAX_TRANSCRIPT_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def parse_script(content: bytes | str, name: str = "the text") -> Transcript:
    """Read a file's bytes as `read_script` does, or its text. `name` is what messages call it."""
    content = content.encode(errors="replace") if isinstance(content, str) else content
    for signature, kind in _DOCUMENTS.items():
        if content.startswith(signature):
            raise InputError(f"{name}: this is a {kind} document; save it as plain text")
    if len(content) > MAX_TRANSCRIPT_BYTES or is_json(content, name):
        transcript = parse_transcript(content, name)
    else:
        transcript = _from_text(content, name)
    check_script(transcript, name)
    return transcript


def check_script(transcript: Transcript, name: str = "the text") -> None:
    _check_length(transcript.text, name)
    if not has_letters(transcript.text):
        raise InputError(f"{name}: it has no words to align")
    if not any(has_letters(NOTE.sub("", segment.text)) for segment in transcript.segments):
        raise InputError(f"{name}: all of its words are in square brackets, which mark what is not said; remove them")


def _from_text(content: bytes, name: str) -> Transcript:
    try:
        text = decode_text(content, name)
        if has_cues(text):
            return from_subtitles(text)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    _check_length(text, name)
    return from_lines(text)


def _check_length(text: str, name: str) -> None:
    if len(text) > MAX_SCRIPT_CHARACTERS:
        raise InputError(f"{name}: it has {len(text):,} characters, and the limit is {MAX_SCRIPT_CHARACTERS:,}")
