"""A transcript as a document that can be sent: what it shows, and its HTML. `word.py` writes the same for Word."""

import datetime
from importlib.resources import files
from typing import NamedTuple

from asr.core.languages import NAMES
from asr.core.results import Segment, Transcript
from asr.formats.lines import clock, count_directions, one_line
from asr.formats.paragraphs import cut_paragraphs, text_of, time_of
from asr.formats.speakers import talk_by_speaker


class Paragraph(NamedTuple):
    time: str
    speaker: str
    text: str
    language: str  # a code, or empty
    is_right_to_left: bool


class Layout(NamedTuple):
    title: str
    date: datetime.date
    summary: str
    participants: list[tuple[str, ...]]  # a table whose first row is its header. Empty if no speaker is known
    paragraphs: list[Paragraph]


def lay_out(transcript: Transcript, title: str, date: datetime.date | None) -> Layout:
    def paragraph(segments: list[Segment]) -> Paragraph:
        text, code = text_of(segments), transcript.translated_into or segments[0].language or transcript.language or ""
        directions = count_directions(text)
        speaker, language = one_line(segments[0].speaker), code if code in NAMES else ""
        return Paragraph(time_of(segments), speaker, text, language, directions[True] > directions[False])

    date = date or datetime.date.today()
    summary = f"Date: {date.isoformat()} · Length: {clock(max(0, round(transcript.duration)))}"
    paragraphs = [paragraph(each) for each in cut_paragraphs(transcript.segments)]
    return Layout(one_line(title), date, summary, _participants(transcript), paragraphs)


def _participants(transcript: Transcript) -> list[tuple[str, ...]]:
    talks = talk_by_speaker(transcript)
    all_seconds = sum(talk.seconds for talk in talks.values()) or 1
    rows = [
        (one_line(name), clock(round(talk.seconds)), f"{talk.seconds / all_seconds:.0%}", f"{talk.words:,}")
        for name, talk in talks.items()
    ]
    return [("Participant", "Talk time", "Share", "Words"), *rows] if rows else []


def to_html(layout: Layout) -> str:
    import jinja2

    source = files(__package__).joinpath("document.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    return template.render(layout._asdict())
