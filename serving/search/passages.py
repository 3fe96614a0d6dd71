"""A transcript as overlapping passages, each short enough to embed and to point at a moment."""

import logging
import math
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from asr import InputError, Segment, read_transcript

log = logging.getLogger("sayso")

# In UTF-8, which gives about as many tokens in any script: some 70 English words, or 25 s of speech.
PASSAGE_BYTES = 400
MAX_PAUSE_SECONDS = 30  # what follows a longer one starts a passage, so that its time is right


class Passage(NamedTuple):
    start: float
    end: float
    text: str


def read_segments(path: Path) -> Sequence[Segment]:
    try:
        return read_transcript(path).segments
    except InputError as error:
        log.warning("warning: skipping %s", error)
        return []


def cut_passages(segments: Sequence[Segment]) -> Iterator[Passage]:
    """Cut passages that overlap by about half, so an answer that crosses one's edge is whole in the next."""
    held: list[Passage] = []
    for piece in (piece for segment in segments for piece in _pieces(segment)):
        paused = held and piece.start - held[-1].end > MAX_PAUSE_SECONDS
        if held and (paused or _size([*held, piece]) > PASSAGE_BYTES):
            yield _joined(held)
            held = [] if paused else held[1:]
            while held and _size(held) > min(PASSAGE_BYTES // 2, PASSAGE_BYTES - _size([piece])):
                del held[0]
        held.append(piece)
    if held:
        yield _joined(held)


def _pieces(segment: Segment) -> Iterator[Passage]:
    """Split a segment that is longer than a passage, and share out its time by the length of each part."""
    text = " ".join(segment.text.encode(errors="replace").decode().split())
    if not text:
        return
    size_bytes = len(text.encode())
    parts = [text]
    if size_bytes > PASSAGE_BYTES:
        parts = textwrap.wrap(text, math.ceil(len(text) * (PASSAGE_BYTES / 2) / size_bytes))
    start, seconds_per_character = segment.start, (segment.end - segment.start) / sum(map(len, parts))
    for part in parts:
        end = start + len(part) * seconds_per_character
        yield Passage(round(start, 3), round(end, 3), part)
        start = end


def _size(pieces: Sequence[Passage]) -> int:
    return sum(len(piece.text.encode()) + 1 for piece in pieces)


def _joined(pieces: Sequence[Passage]) -> Passage:
    return Passage(pieces[0].start, max(piece.end for piece in pieces), " ".join(piece.text for piece in pieces))
