"""Opening a saved transcript: JSON or subtitles, told apart by what the file holds. Other text files open alike."""

import logging
import os
import re
from collections.abc import Callable
from pathlib import Path

from asr.core.errors import InputError
from asr.core.results import Transcript
from asr.formats.ass import from_ass, is_ass
from asr.formats.stored import from_json
from asr.formats.subtitle_reader import from_subtitles, has_cues
from asr.formats.ttml import from_ttml, is_ttml

log = logging.getLogger("sayso")

MAX_TRANSCRIPT_BYTES = 256 * 2**20  # about 200 hours of JSON with word times
DOCUMENTS = {b"PK\x03\x04": "Word or OpenDocument", b"\xd0\xcf\x11\xe0": "Word", b"%PDF": "PDF", b"{\\rtf": "RTF"}
_JSON_OPENING = re.compile(rb'\s*(?:\{\s*["}]|\[\s*[{"\]])')
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = (*(f"cp{page}" for page in (874, 932, 949, 1250, 1251, 1252, 1253, 1254, 1255, 1256)), "gb18030", "big5")
_WESTERN = "Windows-1252"
_UNSURE_CONFIDENCE = 0.1  # a few names stay below it, whatever their code page
_NEAR_TIE = 0.75  # as a share of the best guess's confidence


def read_transcript(path: str | os.PathLike[str]) -> Transcript:
    """Open Sayso's or openai-whisper's JSON, with any corrections made in it, or SRT, WebVTT, ASS or TTML."""
    return parse_transcript(read_file(path), str(path))


def parse_transcript(content: bytes, name: str = "transcript") -> Transcript:
    """Read a file's bytes as `read_transcript` does. `name` is what messages call it."""

    def only_if_empty(text: str) -> Transcript:
        if text.strip():
            raise InputError("not a transcript: it is not JSON, ASS or TTML, and it has no SRT or WebVTT cue")
        log.warning("warning: %s is empty", name)  # as the SRT of a silent recording is
        return from_subtitles(text)

    return parse_file(content, name, only_if_empty)


def read_file(path: str | os.PathLike[str], max_bytes: int = MAX_TRANSCRIPT_BYTES) -> bytes:
    """Return a file's bytes. Of one that is too long, just enough to show that."""
    try:
        with Path(path).open("rb") as file:
            return file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def parse_file(content: bytes, name: str, from_plain_text: Callable[[str], Transcript]) -> Transcript:
    try:
        if len(content) > MAX_TRANSCRIPT_BYTES:
            raise InputError(f"a transcript may have at most {MAX_TRANSCRIPT_BYTES // 2**20} MB")
        if _is_json(content, name):
            return from_json(content, name)
        text = decode_text(content, name)
        for recognises, read in ((is_ttml, from_ttml), (is_ass, from_ass), (has_cues, from_subtitles)):
            if recognises(text):
                return read(text)
        return from_plain_text(text)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def decode_text(content: bytes, name: str) -> str:
    """Return the text of a file in Unicode or a Windows code page. A code page is a guess, so it is reported."""
    if (encoding := _guess_encoding(content)) is None:
        raise InputError("not a text file")
    if not content.isascii() and not encoding.lower().startswith("utf"):
        log.warning(
            "warning: %s is not UTF-8 and was read as %s; if letters are wrong, save it as UTF-8", name, encoding
        )
    return content.decode(encoding, errors="replace").removeprefix("\ufeff")


def _guess_encoding(content: bytes) -> str | None:
    """Return the likeliest encoding. Where too little text leaves a near tie, the commonest code page wins."""
    import chardet

    best, *others = chardet.detect_all(
        content, ignore_threshold=True, max_bytes=len(content) + 1, include_encodings=_UNICODE + _CODE_PAGES
    )
    close = [guess["encoding"] for guess in others if guess["confidence"] >= _NEAR_TIE * best["confidence"]]
    return _WESTERN if best["confidence"] < _UNSURE_CONFIDENCE and _WESTERN in close else best["encoding"]


def _is_json(content: bytes, name: str) -> bool:
    """Whether a file is meant as JSON, even faulty JSON. A script may open with "[Music]"."""
    opening = content[:1024].translate(None, b"\0\xef\xbb\xbf\xfe\xff")  # whatever its Unicode encoding
    return bool(_JSON_OPENING.match(opening)) or (name.lower().endswith(".json") and b"-->" not in content)
