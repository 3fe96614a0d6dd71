"""Plain text as a transcript: a segment for each line, without the times and labels that nobody says."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from asr.core.results import Segment, Transcript
from asr.formats import labels
from asr.formats.lines import most
from asr.formats.markdown import unescape
from asr.formats.plain import read_cell
from asr.formats.subtitle_reader import as_transcript, clean_lines

_CLOCK = r"\d{1,3}(?::\d\d){1,3}(?:[.,]\d{1,3})?"
_SPAN = rf"(?P<clock>{_CLOCK})(?: ?(?:-->|[-–—]) ?{_CLOCK})?"
_TIME = rf"(?P<bracket>[\[(（] ?)?{_SPAN}(?(bracket) ?[\])）]|(?![^ :：]))"
# Where transcripts have their times. Each pattern matches all that is to be left out of a line.
_TIME_FIRST = re.compile(rf"{_TIME}(?: ?[-–—|:](?= |$))? ?")
_NAME = r"(?P<name>[^\W_][\w .,'’()·・#@-]{0,59}?)"  # beside a time, "Smith, John" is a name too
_NAME_FIRST = re.compile(
    rf"\[?{_NAME}\]?(?P<colon>[:：])?(?: [-–—|])?(?: |(?<=：)|(?=[\[(（])){_TIME}"
    r"(?:$| ?[:：](?!\d) ?|(?(colon)(?<=[\])）]) |(?!))"  # speech may follow a colon, or "Ann: [0:03] "
    r"|(?P<runs_on>(?(bracket)|(?(colon)|(?!)))(?: [-–—|](?= ))? ?))"  # or, less surely, "Ann [0:03] " or "Ann: 0:03 "
)
_NAME_ALONE = re.compile(rf"{_NAME}:?")
_BOLD_LABEL = re.compile(r"\*\*(?P<name>.{1,200}?)(?:[:：]\*\*|\*\*[:：])(?: |$)")
_OWN_MARKDOWN = re.compile(r"\[\d\d+:\d\d:\d\d\] ")
_NO_TIME_OF_DAY = re.compile(r"0+:.*|.*:.*[:.,].*")  # it is in the first minute, or has seconds or a fraction
_TSV_HEADER = re.compile(r"start\tend\ttext(\tspeaker)?\s*[\r\n]")


class _Line(NamedTuple):
    speaker: str | None  # if the layout leaves no doubt
    text: str


def from_lines(text: str) -> Transcript:
    """Return a segment with no times for each line. A speaker goes on until the next is named."""
    lines = _read_rows(text) if _TSV_HEADER.match(text) else _read_layout([*filter(None, clean_lines(text))])
    texts = [line.text for line in lines if line.text and not line.speaker]
    names = labels.find_names([[text] for text in texts]) | labels.find_names_alone(texts)
    segments, speaker = [], None
    for name, said in lines:
        if (alone := labels.LABEL_ALONE.fullmatch(said)) and alone["name"] in names:
            name, said = alone["name"], ""
        elif not name:
            name, said = labels.split_label(said, names)
        speaker = name or speaker
        if said:
            segments.append(Segment(start=0.0, end=0.0, text=f" {said}", speaker=speaker))
    return as_transcript(segments)


def _read_rows(text: str) -> list[_Line]:
    """Read the TSV of Sayso and openai-whisper."""
    _, *rows = ([*map(read_cell, line.split("\t"))] for line in text.splitlines() if line.strip())
    return [_Line("".join(row[3:4]) or None, " ".join(row[2:3] or row)) for row in rows]


def _read_layout(lines: Sequence[str]) -> list[_Line]:
    """Take the times out, and find the speakers that a time or bold type marks."""
    leading = _time_stamps([_TIME_FIRST.match(line) for line in lines])
    headings = _time_stamps(_match_headings(lines))
    texts = [line[stamp.end() :] if stamp else line for line, stamp in zip(lines, leading, strict=True)]
    # A time and a name may share a line above what is said, but a short line of speech looks the same.
    stamped = [index for index, stamp in enumerate(leading) if stamp]
    names_follow_times = all(_is_name(texts[index]) and leading[index + 1 : index + 2] == [None] for index in stamped)
    names_follow_times = names_follow_times and len(stamped) > 1

    result = []
    for line, text, stamp, heading in zip(lines, texts, leading, headings, strict=True):
        plain = unescape if _OWN_MARKDOWN.match(line) else str
        if heading and not stamp:
            result.append(_Line(heading["name"], line[heading.end() :]))
        elif stamp and names_follow_times:
            result.append(_Line(text.removesuffix(":"), ""))
        elif (bold := _BOLD_LABEL.match(text)) and (stamp or labels.may_be_name(bold["name"])):
            result.append(_Line(plain(bold["name"]), plain(text[bold.end() :])))
        else:
            result.append(_Line(None, plain(text)))
    return result


def _is_name(text: str) -> bool:
    """Whether it is written as a name, which may have a "van" or a "de" in the middle."""
    if not _NAME_ALONE.fullmatch(text) or text.endswith((".", ",")):
        return False
    words = text.split()
    return labels.may_be_name(text) and labels.is_capitalised(f"{words[0]} {words[-1]}")


def _match_headings(lines: Sequence[str]) -> list[re.Match[str] | None]:
    """Match each name and time that lead into speech, on their own line or the next."""
    found = [match if match and _is_name(match["name"]) else None for match in map(_NAME_FIRST.match, lines)]
    if not _speech_runs_on([match for line, match in zip(lines, found, strict=True) if ":" in line]):
        found = [match if match and match["runs_on"] is None else None for match in found]
    has_speech = [not (match and _ends_line(match)) for match in found]
    return [match if any(has_speech[index : index + 2]) else None for index, match in enumerate(found)]


def _speech_runs_on(headings: Sequence[re.Match[str] | None]) -> bool:
    """Whether most lines with a time or label are like "Ann [0:03] Hello", and not like "Ann: 10:32 is fine"."""

    def leads_into_speech(match: re.Match[str]) -> bool:
        in_mid_sentence = match.string[match.end() :][:1].islower()
        return not in_mid_sentence or (bool(match["bracket"]) and len(headings) > 1)

    return most(match and not _ends_line(match) and leads_into_speech(match) for match in headings)


def _time_stamps(matches: list[re.Match[str] | None]) -> list[re.Match[str] | None]:
    """Keep those that are places in a recording. Without brackets, "10:30" or "John 3:16" may be what is said."""
    bare: dict[bool, list[str]] = {False: [], True: []}  # by whether they end their line, since a file has one layout
    for match in matches:
        if match and not match["bracket"]:
            bare[_ends_line(match)].append(match["clock"])
    are_stamps = {
        layout: any(map(_NO_TIME_OF_DAY.fullmatch, clocks)) or _is_excerpt(clocks) for layout, clocks in bare.items()
    }
    return [match if match and (match["bracket"] or are_stamps[_ends_line(match)]) else None for match in matches]


def _ends_line(match: re.Match[str]) -> bool:
    return match.end() == len(match.string)


def _is_excerpt(clocks: Sequence[str]) -> bool:
    """Whether several times rise, and are not round like those of a programme."""
    times = [tuple(map(int, clock.split(":"))) for clock in clocks]
    return len(times) > 1 and times == sorted(times) and any(seconds % 5 for _, seconds in times)
