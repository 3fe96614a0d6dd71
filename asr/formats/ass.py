"""Advanced SubStation Alpha, by pysubs2. Its older form, SSA, is read too."""

import html
import re
from typing import TYPE_CHECKING

from asr.core.errors import InputError, OptionError
from asr.core.results import CueLook, Transcript
from asr.formats.frames import frames_of
from asr.formats.lines import milliseconds, one_line
from asr.formats.markup import BOTTOM_CENTRE, VOICE, Font, escape, with_tags
from asr.formats.style import SubtitleStyle
from asr.formats.subtitle_reader import GivenCue, from_cues

if TYPE_CHECKING:
    from pysubs2 import SSAEvent, SSAFile, SSAStyle

_SECTION = re.compile(r"^\s*\[(?:Script Info|V4\+? Styles|Events)\]\s*$", re.IGNORECASE | re.MULTILINE)
_EVENT = re.compile(r"^\s*(?:Dialogue|Comment):", re.MULTILINE)
_TAG = re.compile(r"((?<!\\)\{[^{}]*\})")
_CODE = re.compile(r"\\[Nnh{}]|[{}]")
_CODES = {r"\N": "\n", r"\n": " ", r"\h": "&nbsp;", r"\{": "&#123;", "{": "&#123;", r"\}": "&#125;", "}": "&#125;"}
_DRAWING = re.compile(r"\\p[1-9]")
_SETTINGS = ("type", "layer", "style", "marginl", "marginr", "marginv", "effect")
_LONGEST_MS = 10 * 3600 * 1000 - 10  # its times have one digit for the hour
_CANVAS = {"PlayResX": "384", "PlayResY": "288"}  # what players assume, and the default style's sizes suit


def is_ass(text: str) -> bool:
    return bool(_SECTION.match(text) or (_SECTION.search(text) and _EVENT.search(text)))


def from_ass(text: str) -> Transcript:
    """Comments and drawings become segments with no text, so that they are retimed with the rest."""
    script = _parse(text)
    cues = []
    for event in script.events:
        if event.end < event.start:
            raise InputError(f"a cue ends before it starts: {event.plaintext[:60]!r}")
        is_text = not (event.is_comment or _DRAWING.search("".join(_TAG.findall(event.text))))
        voice = f"<v {html.escape(one_line(event.name))}>" if one_line(event.name) else ""
        settings = ",".join(str(getattr(event, name)) for name in _SETTINGS)
        implied = _as_tags(script.styles[event.style]) if event.style in script.styles else ""
        markup = voice + (_as_markup(event.text) if is_text else event.text)
        times = max(0, event.start) / 1000, max(0, event.end) / 1000
        cues.append(GivenCue(*times, markup.split("\n"), settings, implied=implied, is_text=is_text))
    script.events = []
    return from_cues(cues, "ass", _write(script))


def to_ass(transcript: Transcript, style: SubtitleStyle) -> str:
    from pysubs2 import SSAFile

    if is_ass(transcript.subtitle_header):
        script = _parse(transcript.subtitle_header)
    else:
        (script := SSAFile()).info.update(_CANVAS)
        script.styles["Default"].fontsize = 16
    events = []
    for frame in frames_of(transcript, style):
        speakers, lines = zip(*frame.lines("ass"), strict=True)
        # The first speaker has a field. Any other in the same cue needs a label.
        labels = ["", *(escape(f"{speaker}: ", "ass") if speaker else "" for speaker in speakers[1:])]
        text = r"\N".join(frame.directed(label + line) for label, line in zip(labels, lines, strict=True))
        is_placed = frame.keeps_tags("ass") or (frame.place == BOTTOM_CENTRE and not frame.is_from("ass"))
        text = text if is_placed else rf"{{\an{frame.place}}}{text}"
        events.append(_event(frame.start_ms, frame.end_ms, text, speakers[0], frame.cue.look))
    for segment in transcript.segments:
        if (look := segment.look) and look.format == "ass" and not segment.text:
            voice = VOICE.match(markup := one_line(look.markup))
            text, speaker = (markup[voice.end() :], html.unescape(voice[1])) if voice else (markup, "")
            events.append(_event(milliseconds(segment.start), milliseconds(segment.end), text, speaker, look))
    if any(event.end > _LONGEST_MS for event, _ in events):
        raise OptionError("ASS has no times from 10 hours on; choose another format.", "output_format")
    script.events = [event for event, _ in sorted(events, key=lambda each: each[1])]  # later ones are drawn on top
    return _write(script)


def _event(start_ms: int, end_ms: int, text: str, speaker: str, look: CueLook | None) -> tuple["SSAEvent", int]:
    """Return an event, and its place in the file that it came from."""
    from pysubs2 import SSAEvent

    event = SSAEvent(start_ms, end_ms, text, name=one_line(speaker).replace(",", "，"))  # commas part the fields
    if not (look and look.format == "ass"):
        return event, 0
    for name, value in zip(_SETTINGS, one_line(look.settings).split(","), strict=False):
        setattr(event, name, value)
    return event, look.number


def _parse(text: str) -> "SSAFile":
    from pysubs2 import SSAFile

    try:
        return SSAFile.from_string(text, "ssa" if re.search(r"(?i)\[V4 Styles\]", text) else "ass")
    except (ValueError, IndexError, TypeError, NotImplementedError) as error:
        raise InputError(f"not valid ASS: {error!s:.200}") from error


def _write(script: "SSAFile") -> str:
    return script.to_string("ass", header_notice="")


def _as_markup(text: str) -> str:
    parts = _TAG.split(text)
    parts[::2] = [_CODE.sub(lambda code: _CODES[code[0]], html.escape(part, quote=False)) for part in parts[::2]]
    return "".join(parts)


def _as_tags(style: "SSAStyle") -> str:
    colour = f"#{style.primarycolor.r:02x}{style.primarycolor.g:02x}{style.primarycolor.b:02x}"
    font = Font(style.italic, style.bold, style.underline, None if colour == "#ffffff" else colour)
    return rf"{{\an{int(style.alignment)}}}" + with_tags("\n", font, "ass").partition("\n")[0]
