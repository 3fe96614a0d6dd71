"""Advanced SubStation Alpha, by pysubs2. Its older form, SSA, is read too."""

import html
import logging
import re
from typing import TYPE_CHECKING

from asr.core.errors import InputError, OptionError
from asr.core.results import CueLook, Transcript
from asr.formats.frames import frames_of
from asr.formats.lines import milliseconds, one_line
from asr.formats.markup import ASS_BLOCK, BOTTOM_CENTRE, VOICE, Font, escape, plain, with_tags
from asr.formats.style import SubtitleStyle
from asr.formats.subtitle_reader import LINE_END, GivenCue, from_cues

if TYPE_CHECKING:
    from pysubs2 import SSAEvent, SSAFile, SSAStyle

_OPENING = re.compile(r"\s*\[Script Info\]", re.IGNORECASE)
_SECTION = re.compile(r"(?<![^\r\n])[ \t]*\[(?:Script Info|V4\+? Styles|Events)\]", re.IGNORECASE)
_EVENT = re.compile(r"(?<![^\r\n])[ \t]*(?:Dialogue|Comment):.*,\s*\d+:\d")
_TAG = re.compile(rf"((?<!\\)(?:{ASS_BLOCK}))")
_CODE = re.compile(r"\\[Nnh{}]|[{}]")
_CODES = {r"\N": "\n", r"\n": " ", r"\h": "&nbsp;", r"\{": "&#123;", "{": "&#123;", r"\}": "&#125;", "}": "&#125;"}
# An event's fields in their usual order, with the values of those that a file leaves out.
_FIELDS = {
    "layer": "0", "start": "", "end": "", "style": "Default", "name": "", "marginl": "0", "marginr": "0",
    "marginv": "0", "effect": "", "text": "",
}  # fmt: skip
_SETTINGS = ("type", "layer", "style", "marginl", "marginr", "marginv", "effect")
_LONGEST_MS = 10 * 3600 * 1000 - 10  # its times have one digit for the hour
_CANVAS = {"PlayResX": "384", "PlayResY": "288"}  # what players assume, and the default style's sizes suit


def is_ass(text: str) -> bool:
    return bool(_OPENING.match(text) or (_SECTION.search(text) and _EVENT.search(text)))


def from_ass(text: str) -> Transcript:
    """Comments and drawings become segments with no text, so that they are retimed with the rest."""
    script = _parse(text)
    cues = []
    for event in script.events:
        if event.end < event.start:
            raise InputError(f"a cue ends before it starts: {event.plaintext[:60]!r}")
        is_text = not event.is_comment and _shows_text(event.text)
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
            if look.settings.startswith("Comment") or not _shows_text(text):  # or else its text has been deleted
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

    text = _in_usual_form(text)
    # pysubs2 calls logging.debug, which gives a root logger with no handler a lasting one. Warnings would come twice.
    logging.root.addHandler(stand_in := logging.NullHandler())
    try:
        return SSAFile.from_string(text, "ssa" if re.search(r"(?i)\[V4 Styles\]", text) else "ass")
    except (ValueError, IndexError, TypeError, NotImplementedError) as error:
        raise InputError(f"not valid ASS: {error!s:.200}") from error
    finally:
        logging.root.removeHandler(stand_in)


def _in_usual_form(text: str) -> str:
    """Return the script with its events' fields in the usual order. pysubs2 skips the Format line that gives theirs."""
    head, events, names = [], [], list(_FIELDS)
    for number, line in enumerate(LINE_END.split(text), start=1):
        kind, _, rest = line.strip().partition(":")
        if kind == "Format" and rest.lower().endswith("text"):
            names = [name.strip() for name in rest.lower().replace("actor", "name").split(",")]
        elif kind in ("Dialogue", "Comment") and len(values := rest.split(",", len(names) - 1)) == len(names):
            given = dict(zip(names, values, strict=True))
            events.append(f"{kind}: " + ",".join(given.get(name, usual) for name, usual in _FIELDS.items()))
        elif kind == "Dialogue":
            raise InputError(f"line {number}: {line[:60]!r} has fewer than the {len(names)} fields of its Format line")
        else:
            head.append(line)
    return "\n".join([*head, "[Events]", *events])


def _shows_text(event_text: str) -> bool:
    return bool(plain(_as_markup(event_text), "ass"))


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
