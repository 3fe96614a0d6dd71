"""SRT and WebVTT as a transcript: a segment for each cue, with its speaker and its look.

Players forgive much, so files stray far from either format. Cues are found by their timing lines alone.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, takewhile

from asr.core.errors import InputError
from asr.core.results import CueLook, Segment, Transcript
from asr.formats import breaks
from asr.formats.labels import find_names, split_label
from asr.formats.lines import one_line
from asr.formats.markup import VOICE, WORD_TIME, plain
from asr.text.words import is_within_unspaced

_CLOCK = r"(?:(\d{1,5}) ?: ?)?(\d{1,2}) ?: ?(\d{1,2})(?: ?[,.:] ?(\d{1,9}))?"
_ARROW = r"(?:-{1,3} ?>|[–—]>|→)"  # word processors "correct" it
_NO_TIME_OF_DAY = r"(?=.{1,40}-->|-?\d+ ?: ?\d+ ?[,.:] ?\d)"  # "10:30 -> 11:00" may be what a cue says
_TIMING = re.compile(rf"{_NO_TIME_OF_DAY}{_CLOCK} ?{_ARROW} ?{_CLOCK}(?P<settings> .*)?")
_BROKEN_TIMING = re.compile(
    rf"{_NO_TIME_OF_DAY}-?\w+:\w[\w:,. ]*{_ARROW}|--> ?\d+:\d|\d+:\d\d:\d\d[,.]\d+\W+\d+:\d\d:\d"
)
LINE_END = re.compile(r"\r{0,2}\n|\r")
_NO_TEXT = re.compile(r"\ufeff|\x1b\[[\d;]*m")  # the byte order marks of joined files, and a terminal's colours
_VTT_HEADER = re.compile(r"\s*WEBVTT\b")
_VTT_NOT_A_CUE = re.compile(r"NOTE\b.*|STYLE|REGION")

_LINE_BREAK = re.compile(r"<br ?/?>|\\N", re.IGNORECASE)
_HARD_SPACE = re.compile(r"(?P<path>\b[C-Z]:\\(?!h[^a-z])\S*)|\\h")
_TEXT_IN_VTT = str.maketrans({"{": "&#123;", "\\": "&#92;"})  # in SRT these start style codes
_BINDING_SPACE = re.compile(r"(?<=[\w«])[\u00a0\u202f](?=[\w?!:;»%])")
_VTT_LINE = re.compile(r"\bline:(?P<number>-?\d{1,9}(?:\.\d+)?)(?P<percent>%?)")
_VTT_ALIGN = re.compile(r"\balign:(?:(?P<left>left|start)|right|end)")


@dataclass
class GivenCue:
    """A cue of any format, with the fields of `CueLook`."""

    start: float
    end: float
    lines: list[str]
    settings: str = ""
    identifier: str = ""
    implied: str = ""
    is_text: bool = True


def has_cues(text: str) -> bool:
    """Whether the text is meant as subtitles, even faulty ones."""
    return bool(_VTT_HEADER.match(text)) or any(map(is_timing, clean_lines(text)))


def is_timing(line: str) -> bool:
    """Whether a line is meant as a cue's times, even faulty ones."""
    return bool(_TIMING.fullmatch(line) or _BROKEN_TIMING.match(line))


def clean_lines(text: str) -> list[str]:
    return [one_line(line) for line in LINE_END.split(_NO_TEXT.sub("", text))]


def from_subtitles(text: str) -> Transcript:
    is_vtt = bool(_VTT_HEADER.match(text))
    format, cues = "vtt" if is_vtt else "srt", list(_read_cues(text, is_vtt))
    if WORD_TIME.search(text):
        cues = list(_without_scrolling(cues, format))
    cues = _without_highlighting(cues, format) if "<u>" in text else cues
    head = "\n".join(takewhile(lambda line: not is_timing(line), clean_lines(text))) if is_vtt else ""
    return from_cues(cues, format, head.removesuffix(cues[0].identifier if cues else "").strip())


def from_cues(cues: Sequence[GivenCue], format: str, header: str = "", language: str | None = None) -> Transcript:
    """Return a segment for each cue, or for each of its speakers, in the order of their times."""
    has_voices = any(VOICE.search(line) for cue in cues for line in cue.lines)
    texts = ([plain(line, format) for line in cue.lines] for cue in cues if cue.is_text)
    names = set() if has_voices else find_names(list(texts))
    segments: list[Segment] = []
    for number, cue in sorted(enumerate(cues, start=1), key=lambda each: each[1].start):
        fields = {"settings": cue.settings, "identifier": cue.identifier, "implied": cue.implied}
        segments += _segments(cue, CueLook(format=format, number=number, markup="\n".join(cue.lines), **fields), names)
    return replace(as_transcript(segments), subtitle_header=header, language=language)


def as_transcript(segments: list[Segment]) -> Transcript:
    """Gather the segments. Each starts with a space, which scripts that have none do not need between cues."""
    for index, (before, segment) in enumerate(pairwise(segments), start=1):
        goes_on = before.text and segment.text and before.speaker == segment.speaker
        if goes_on and is_within_unspaced(before.text, segment.text[1:]):
            segments[index] = replace(segment, text=segment.text[1:])
    duration = max((segment.end for segment in segments), default=0.0)
    return Transcript(segments=tuple(segments), language=None, duration=duration)


def _read_cues(text: str, is_vtt: bool) -> Iterator[GivenCue]:
    # FFmpeg copies hard spaces into WebVTT too, though there a single "\h" is text.
    if not is_vtt or r"\h\h" in text:
        text = _HARD_SPACE.sub(lambda found: found["path"] or "&#32;", text)
    lines = clean_lines(_BINDING_SPACE.sub("&nbsp;", text))
    timings = {index: times for index, line in enumerate(lines) if (times := _read_timing(line, index + 1))}
    for first, stop in pairwise([*timings, len(lines)]):
        body = lines[first + 1 : stop]
        if stop < len(lines):
            body = _without_next_identifier(body, is_vtt)
        cue = GivenCue(*timings[first][:2], list(_text_lines(body, is_vtt)), timings[first][2])
        if is_vtt:
            cue.identifier = lines[first - 1] if first > 2 and not lines[first - 2] else ""
            cue.implied = _vtt_place(cue.settings)
        yield cue


def _vtt_place(settings: str) -> str:
    """Return the nearest of the nine places as a tag. Lines count from the top, or if negative, from the bottom."""
    row, column = 0, 2
    if line := _VTT_LINE.search(settings):
        down = float(line["number"]) / (100 if line["percent"] else 15)
        row = 2 if 0 <= down < 1 / 3 else 1 if 0 <= down < 2 / 3 else 0
    if (align := _VTT_ALIGN.search(settings)) and "position:" not in settings:  # which would say where that edge is
        column = 1 if align["left"] else 3
    return rf"{{\an{3 * row + column}}}" if (row, column) != (0, 2) else ""


def _read_timing(line: str, number: int) -> tuple[float, float, str] | None:
    if not (match := _TIMING.fullmatch(line)):
        if _BROKEN_TIMING.match(line):
            raise InputError(f"line {number}: {line[:60]!r} is not a cue's times, as in 00:01:02,500 --> 00:01:04,000")
        return None
    start, end = _seconds(*match.groups()[:4]), _seconds(*match.groups()[4:8])
    if end < start:
        raise InputError(f"line {number}: the cue ends before it starts: {line[:60]}")
    return start, end, one_line(match["settings"])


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


def _without_scrolling(cues: Sequence[GivenCue], format: str) -> Iterator[GivenCue]:
    """Keep each line once. YouTube's automatic captions show it again above the next."""
    shown = None
    for cue in cues:
        lines = [line for line in cue.lines if plain(line, format)]
        is_repeat = lines and plain(lines[0], format) == shown and not WORD_TIME.search(lines[0])
        shown = plain(lines[-1], format) if lines else None
        yield replace(cue, lines=lines[1:] if is_repeat else lines)


def _without_highlighting(cues: Sequence[GivenCue], format: str) -> list[GivenCue]:
    """Join the copies of a cue that differ only in which word is underlined."""
    joined: list[GivenCue] = []
    latest: dict[str, tuple[GivenCue, list[str]]] = {}  # by text: the cue, and its last copy's lines
    for cue in cues:
        text = plain("\n".join(cue.lines), format)
        first, last_lines = latest.get(text, (None, []))
        if first and first.end == cue.start and cue.lines != last_lines and "<u>" in "".join(cue.lines + last_lines):
            first.end, first.lines = cue.end, [re.sub("</?u>", "", line) for line in first.lines]
        else:
            joined.append(first := cue)
        latest[text] = first, cue.lines
    return joined


def _segments(cue: GivenCue, look: CueLook, names: set[str]) -> Iterator[Segment]:
    """Yield the cue as a segment. If several people speak in it, they share its time by the length of their text."""
    by_speaker = groupby(_attributed_lines(cue.lines, look.format, names), key=lambda line: line[0])
    parts = [(speaker, _join([text for _, text in lines])) for speaker, lines in by_speaker]
    if look.format == "ass" and not (cue.is_text and parts):
        yield Segment(start=cue.start, end=cue.end, text="", is_cue=True, look=look)
        return
    length, position = sum(len(text) for _, text in parts), 0
    start = cue.start
    for speaker, text in parts:
        position += len(text)
        end = round(cue.start + (cue.end - cue.start) * position / length, 3)
        yield Segment(start=start, end=end, text=f" {text}", speaker=speaker, is_cue=True, look=look)
        start = end


def _join(lines: Sequence[str]) -> str:
    return lines[0] + "".join(_separator(before, line) + line for before, line in pairwise(lines))


def _separator(before: str, line: str) -> str:
    if breaks.opens_with_dash(line):
        return "\n"  # this break tells that another person speaks
    return "" if is_within_unspaced(before, line) else " "


def _attributed_lines(lines: Sequence[str], format: str, names: set[str]) -> Iterator[tuple[str | None, str]]:
    speaker = None
    for line in lines:
        unvoiced, *voiced = VOICE.split(line)
        label, text = split_label(plain(unvoiced, format), names)
        speaker = label or speaker
        if text:
            yield speaker, text
        for name, marked in zip(voiced[::2], voiced[1::2], strict=True):
            speaker = plain(name, "vtt") or None
            if text := plain(marked, format):
                yield speaker, text
