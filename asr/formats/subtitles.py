"""Cues written as SRT and WebVTT."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from asr.core.errors import OptionError
from asr.core.results import Transcript
from asr.formats.cues import Cue, cut_cues
from asr.formats.lines import clock, label
from asr.formats.pieces import CuePiece
from asr.formats.style import SubtitleStyle
from asr.formats.subtitle_reader import is_timing

# The first character of what SRT players take for a tag, a style code, an entity or a timing line's arrow.
_SRT_MARKUP = re.compile(r"<(?! ?\d)|\{|\\|&(?=#?\w+;)|(?<=-)-(?=>)")
_TIME_STAMP = re.compile(r"\d:\d\d?[,.:]\d")
_WORD_JOINER = "\u2060"
_RIGHT_TO_LEFT_EMBEDDING, _END_OF_EMBEDDING = "\u202b", "\u202c"


class _Frame(NamedTuple):
    """A cue as it looks for a while: all of its time, or as long as one word is underlined."""

    start_ms: int
    end_ms: int
    cue: Cue
    underlined: range = range(0)  # the start times of those pieces, which are unique within a cue


def to_srt(transcript: Transcript, style: SubtitleStyle) -> str:
    blocks = []
    directions = _count_directions(transcript.text)
    for number, frame in enumerate(_frames(transcript, style), start=1):
        text = _spoil_timings(_escape_srt(label(frame.cue.speaker)) + _text(frame, _escape_srt))
        blocks.append(f"{number}\n{_timing(frame, ',')}\n{_with_direction(text, frame.cue, directions)}\n\n")
    return "".join(blocks)


def to_vtt(transcript: Transcript, style: SubtitleStyle) -> str:
    blocks = ["WEBVTT\n\n"]
    directions = _count_directions(transcript.text)
    for frame in _frames(transcript, style):
        text = _with_direction(_text(frame, _escape_vtt), frame.cue, directions)
        voice = f"<v {_escape_vtt(frame.cue.speaker)}>" if frame.cue.speaker else ""
        # A name that ends in "--" would make an arrow of its closing bracket.
        text = _spoil_timings(voice.replace("-->", "-- >") + text)
        blocks.append(f"{_timing(frame, '.')}\n{text}\n\n")
    return "".join(blocks)


def _count_directions(text: str) -> Counter[bool]:
    """Count the words by whether they read from right to left. Those with no letter have no direction."""
    counts: Counter[bool] = Counter()
    for word in text.split():
        classes = {unicodedata.bidirectional(character) for character in word}
        if classes & {"L", "R", "AL"}:
            counts[bool(classes & {"R", "AL"})] += 1
    return counts


def _with_direction(text: str, cue: Cue, in_transcript: Counter[bool]) -> str:
    """Mark each line of a right-to-left cue. Players lay lines out from the left, or by their first letter."""
    if not in_transcript[True]:
        return text
    in_cue = _count_directions(" ".join(piece.text for line in cue.lines for piece in line))
    is_main_direction = any(counts[True] >= counts[False] for counts in (in_cue, in_transcript))
    if not (in_cue[True] and is_main_direction):
        return text
    return "\n".join(f"{_RIGHT_TO_LEFT_EMBEDDING}{line}{_END_OF_EMBEDDING}" for line in text.split("\n"))


def _escape_srt(text: str) -> str:
    """SRT has no escapes. An invisible character spoils the markup and leaves the text looking the same."""
    return _SRT_MARKUP.sub(rf"\g<0>{_WORD_JOINER}", text)


def _spoil_timings(text: str) -> str:
    """Keep lines from passing for a cue's times. Some readers take any line with two times, whatever is between."""
    return "\n".join(
        line.replace(":", f":{_WORD_JOINER}") if is_timing(line) or len(_TIME_STAMP.findall(line)) > 1 else line
        for line in text.split("\n")
    )


def _escape_vtt(text: str) -> str:
    return html.escape(text, quote=False)


def _frames(transcript: Transcript, style: SubtitleStyle) -> list[_Frame]:
    cues = cut_cues(transcript, style)
    if not style.highlight_words:
        return [_Frame(cue.start_ms, cue.end_ms, cue) for cue in cues]
    if cues and not any(segment.words for segment in transcript.segments):
        raise OptionError("highlight_words needs a transcript made with word timestamps.", "highlight_words")
    return sorted((frame for cue in cues for frame in _word_by_word(cue)), key=lambda frame: frame.start_ms)


def _word_by_word(cue: Cue) -> Iterator[_Frame]:
    """Return a frame for each word, and plain ones in the gaps so that the cue does not flicker."""
    words: list[range] = []
    for piece in (piece for line in cue.lines for piece in line):
        start_ms = piece.start_ms if piece.starts_word or not words else words.pop().start
        words.append(range(start_ms, min(piece.end_ms, cue.end_ms)))
    shown_ms = cue.start_ms
    for word in words:
        if shown_ms < word.start:
            yield _Frame(shown_ms, word.start, cue)
        yield _Frame(word.start, word.stop, cue, underlined=word)
        shown_ms = word.stop
    if shown_ms < cue.end_ms:
        yield _Frame(shown_ms, cue.end_ms, cue)


def _text(frame: _Frame, escape: Callable[[str], str]) -> str:
    return "\n".join(_line(pieces, frame.underlined, escape) for pieces in frame.cue.lines)


def _line(pieces: list[CuePiece], underlined: range, escape: Callable[[str], str]) -> str:
    line = ""
    for is_underlined, stretch in groupby(pieces, key=lambda piece: piece.start_ms in underlined):
        text = escape("".join(" " * piece.spaced + piece.text for piece in stretch))
        line += f"{' ' * text.startswith(' ')}<u>{text.lstrip()}</u>" if is_underlined else text
    return line.lstrip()


def _timing(frame: _Frame, decimal_mark: str) -> str:
    return " --> ".join(f"{clock(ms // 1000)}{decimal_mark}{ms % 1000:03}" for ms in (frame.start_ms, frame.end_ms))
