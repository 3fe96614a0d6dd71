"""SRT and WebVTT as a transcript: a segment for each cue, with its speaker and without its styling.

Players forgive much, so files stray far from either format. Cues are found by their timing lines alone.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from asr.core.errors import InputError
from asr.core.results import Segment, Transcript
from asr.formats import breaks
from asr.formats.labels import find_names, split_label
from asr.formats.lines import one_line
from asr.text.words import is_within_unspaced

_CLOCK = r"(?:(\d{1,5}) ?: ?)?(\d{1,2}) ?: ?(\d{1,2})(?: ?[,.:] ?(\d{1,9}))?"
_ARROW = r"(?:-{1,3} ?>|[–—]>|→)"  # word processors "correct" it
_NO_TIME_OF_DAY = r"(?=.{1,40}-->|-?\d+ ?: ?\d+ ?[,.:] ?\d)"  # "10:30 -> 11:00" may be what a cue says
_TIMING = re.compile(rf"{_NO_TIME_OF_DAY}{_CLOCK} ?{_ARROW} ?{_CLOCK}(?: .*)?")
_BROKEN_TIMING = re.compile(
    rf"{_NO_TIME_OF_DAY}-?\w+:\w[\w:,. ]*{_ARROW}|--> ?\d+:\d|\d+:\d\d:\d\d[,.]\d+\W+\d+:\d\d:\d"
)
_LINE_END = re.compile(r"\r{0,2}\n|\r")
_NO_TEXT = re.compile(r"\ufeff|\x1b\[[\d;]*m")  # the byte order marks of joined files, and a terminal's colours
_VTT_HEADER = re.compile(r"\s*WEBVTT\b")
_VTT_NOT_A_CUE = re.compile(r"NOTE\b.*|STYLE|REGION")

_TAG = re.compile(r"</?(?:[ibusc]|v|font|lang|ruby|span)(?:[. ][^<>]*)?>|\{\\[^{}]*\}|\{/?[ibu]\}", re.IGNORECASE)
_RUBY_TEXT = re.compile(r"<rt>[^<]*(?:</rt>)?")
_WORD_TIME = re.compile(r"<\d[\d:]*\.\d+>")
_LINE_BREAK = re.compile(r"<br ?/?>|\\N", re.IGNORECASE)
_HARD_SPACE = re.compile(r"(?P<path>\b[C-Z]:\\(?!h[^a-z])\S*)|\\h")
_TEXT_IN_VTT = str.maketrans({"{": "&#123;", "\\": "&#92;"})  # in SRT these start style codes
_ENTITY = re.compile(r"&#?\w{1,32};")
_INVISIBLE = re.compile("[\u2060\u202a-\u202c\ufeff]")  # with those that `subtitles` writes
_VOICE = re.compile(r"<v(?:\.[^ <>]*)? ([^<>]*)>")


@dataclass
class _Cue:
    start: float
    end: float
    lines: list[str]


def has_cues(text: str) -> bool:
    """Whether the text is meant as subtitles, even faulty ones."""
    return bool(_VTT_HEADER.match(text)) or any(map(is_timing, clean_lines(text)))


def is_timing(line: str) -> bool:
    """Whether a line is meant as a cue's times, even faulty ones."""
    return bool(_TIMING.fullmatch(line) or _BROKEN_TIMING.match(line))


def clean_lines(text: str) -> list[str]:
    return [one_line(line) for line in _LINE_END.split(_NO_TEXT.sub("", text))]


def from_subtitles(text: str) -> Transcript:
    cues = list(_read_cues(text))
    if _WORD_TIME.search(text):
        cues = list(_without_scrolling(cues))
    cues = _without_highlighting(cues) if "<u>" in text else cues
    names = set() if _VOICE.search(text) else find_names([[*map(_plain, cue.lines)] for cue in cues])
    cues.sort(key=lambda cue: cue.start)
    return as_transcript([segment for cue in cues for segment in _segments(cue, names)])


def as_transcript(segments: list[Segment]) -> Transcript:
    """Gather the segments. Each starts with a space, which scripts that have none do not need between cues."""
    for index, (before, segment) in enumerate(pairwise(segments), start=1):
        if before.speaker == segment.speaker and is_within_unspaced(before.text, segment.text[1:]):
            segments[index] = replace(segment, text=segment.text[1:])
    duration = max((segment.end for segment in segments), default=0.0)
    return Transcript(segments=tuple(segments), language=None, duration=duration)


def _read_cues(text: str) -> Iterator[_Cue]:
    is_vtt = bool(_VTT_HEADER.match(text))
    # FFmpeg copies hard spaces into WebVTT too, though there a single "\h" is text.
    if not is_vtt or r"\h\h" in text:
        text = _HARD_SPACE.sub(lambda found: found["path"] or "&nbsp;", text)
    lines = clean_lines(text)
    timings = {index: times for index, line in enumerate(lines) if (times := _read_timing(line, index + 1))}
    for first, stop in pairwise([*timings, len(lines)]):
        body = lines[first + 1 : stop]
        if stop < len(lines):
            body = _without_next_identifier(body, is_vtt)
        yield _Cue(*timings[first], list(_text_lines(body, is_vtt)))


def _read_timing(line: str, number: int) -> tuple[float, float] | None:
    if not (match := _TIMING.fullmatch(line)):
        if _BROKEN_TIMING.match(line):
            raise InputError(f"line {number}: {line[:60]!r} is not a cue's times, as in 00:01:02,500 --> 00:01:04,000")
        return None
    start, end = _seconds(*match.groups()[:4]), _seconds(*match.groups()[4:])
    if end < start:
        raise InputError(f"line {number}: the cue ends before it starts: {line[:60]}")
    return start, end


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return round(int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}"), 3)


def _without_next_identifier(body: list[str], is_vtt: bool) -> list[str]:
    """Drop the next cue's number or name from the lines that lie between two timing lines."""
    filled = [index for index, line in enumerate(body) if line]
    if not filled:
        return body
    last = filled[-1]
    touches_timing = last == len(body) - 1
    stands_apart = last > 0 and not body[last - 1]
    is_number = body[last].removesuffix(".").isdecimal()
    if is_number and (touches_timing or (stands_apart and len(filled) > 1)):
        return body[:last]
    return body[:last] if is_vtt and touches_timing and stands_apart else body


def _text_lines(body: Sequence[str], is_vtt: bool) -> Iterator[str]:
    """Yield a cue's lines. A stray blank line does not end it, but WebVTT's comments and styles are left out."""
    is_comment = False
    for before, line in pairwise(["-->", *body]):
        if not before and line:
            is_comment = bool(_VTT_HEADER.match(line) or (is_vtt and _VTT_NOT_A_CUE.fullmatch(line)))
        if line and not is_comment:
            yield from _LINE_BREAK.split(line.translate(_TEXT_IN_VTT) if is_vtt else line)


def _plain(line: str) -> str:
    line = _TAG.sub("", _WORD_TIME.sub("", _RUBY_TEXT.sub("", line)))
    line = _ENTITY.sub(lambda entity: html.unescape(entity[0]), line)
    return one_line(_INVISIBLE.sub("", line))


def _without_scrolling(cues: Sequence[_Cue]) -> Iterator[_Cue]:
    """Keep each line once. YouTube's automatic captions show it again above the next."""
    shown = None
    for cue in cues:
        lines = [line for line in cue.lines if _plain(line)]
        is_repeat = lines and _plain(lines[0]) == shown and not _WORD_TIME.search(lines[0])
        shown = _plain(lines[-1]) if lines else None
        yield replace(cue, lines=lines[1:] if is_repeat else lines)


def _without_highlighting(cues: Sequence[_Cue]) -> list[_Cue]:
    """Join the copies of a cue that differ only in which word is underlined."""
    joined: list[_Cue] = []
    latest: dict[str, tuple[_Cue, str]] = {}  # by text: the cue, and its last copy's markup
    for cue in cues:
        marked = "\n".join(cue.lines)
        text = _INVISIBLE.sub("", marked.replace("<u>", "").replace("</u>", ""))
        first, last_marked = latest.get(text, (None, ""))
        if first and first.end == cue.start and marked != last_marked:
            first.end = cue.end
        else:
            joined.append(first := cue)
        latest[text] = first, marked
    return joined


def _segments(cue: _Cue, names: set[str]) -> Iterator[Segment]:
    """Yield the cue as a segment. If several people speak in it, they share its time by the length of their text."""
    by_speaker = groupby(_attributed_lines(cue.lines, names), key=lambda line: line[0])
    parts = [(speaker, _join([text for _, text in lines])) for speaker, lines in by_speaker]
    length, position = sum(len(text) for _, text in parts), 0
    start = cue.start
    for speaker, text in parts:
        position += len(text)
        end = round(cue.start + (cue.end - cue.start) * position / length, 3)
        yield Segment(start=start, end=end, text=f" {text}", speaker=speaker, is_cue=True)
        start = end


def _join(lines: Sequence[str]) -> str:
    return lines[0] + "".join(_separator(before, line) + line for before, line in pairwise(lines))


def _separator(before: str, line: str) -> str:
    if breaks.opens_with_dash(line):
        return "\n"  # this break tells that another person speaks
    return "" if is_within_unspaced(before, line) else " "


def _attributed_lines(lines: Sequence[str], names: set[str]) -> Iterator[tuple[str | None, str]]:
    speaker = None
    for line in lines:
        unvoiced, *voiced = _VOICE.split(line)
        label, text = split_label(_plain(unvoiced), names)
        speaker = label or speaker
        if text:
            yield speaker, text
        for name, marked in zip(voiced[::2], voiced[1::2], strict=True):
            speaker = _plain(name) or None
            if text := _plain(marked):
                yield speaker, text
