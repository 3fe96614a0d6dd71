"""Text as Deepgram lists it: an alternative with its words, for a recording and for live audio alike."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from asr import Segment, Word
from asr.utils import REDACTION_MARK
from serving.http.deepgram.query import ListenQuery

_SPOKEN_MARKS = "%#&@"  # Unicode counts them as punctuation


class Piece(NamedTuple):
    """A word, or a whole segment from a model that times none."""

    text: str  # with its leading space
    start: float
    end: float
    confidence: float
    language: str | None = None
    speaker: int | None = None
    is_word: bool = True


def piece_of(word: Word, language: str | None = None, speaker: int | None = None) -> Piece:
    return Piece(word.word, word.start, word.end, word.probability, language, speaker)


def pieces_of(segment: Segment, speaker: int | None = None) -> list[Piece]:
    whole = Piece(segment.text, segment.start, segment.end, segment.confidence, segment.language, speaker, False)
    return [piece_of(word, segment.language, speaker) for word in segment.words] or [whole]


def text_of(pieces: Iterable[Piece], query: ListenQuery) -> str:
    texts = (piece.text if query.is_punctuated else re.sub(r"\S+", _bare_match, piece.text) for piece in pieces)
    return " ".join("".join(texts).split())


def alternative(pieces: Sequence[Piece], query: ListenQuery) -> dict[str, Any]:
    entry = {
        "transcript": text_of(pieces, query),
        "confidence": fmean(piece.confidence for piece in pieces) if pieces else 0.0,
        "words": [_word(piece, query) for piece in pieces if piece.is_word],
    }
    if query.is_multilingual and (languages := _languages_of(pieces)):
        entry["languages"] = languages
    return entry


def _languages_of(pieces: Iterable[Piece]) -> list[str]:
    """Return the codes, that of most words first."""
    return [code for code, _ in Counter(piece.language for piece in pieces).most_common() if code]


def _word(piece: Piece, query: ListenQuery) -> dict[str, Any]:
    written = piece.text.strip()
    entry = {"word": _bare(written), "start": piece.start, "end": piece.end, "confidence": piece.confidence}
    if query.is_punctuated:
        entry["punctuated_word"] = written
    if query.is_multilingual and piece.language:
        entry["language"] = piece.language
    if piece.speaker is not None:
        entry["speaker"] = piece.speaker
    return entry


def _bare_match(word: re.Match[str]) -> str:
    return _bare(word[0])


def _bare(word: str) -> str:
    """Return a word in lower case, without the punctuation around it. A number keeps its minus sign."""
    if redacted := REDACTION_MARK.search(word):
        return redacted[0]
    marks = "".join(each for each in word if unicodedata.category(each).startswith("P") and each not in _SPOKEN_MARKS)
    is_signed = re.match(r"[-.]\d", word)
    return (word.rstrip(marks) if is_signed else word.strip(marks)).lower()
