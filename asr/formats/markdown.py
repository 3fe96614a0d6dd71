"""Markdown: paragraphs with their time and speaker."""

import html
import re

from asr.core.results import Transcript
from asr.formats.lines import one_line
from asr.formats.paragraphs import cut_paragraphs, text_of, time_of

# Every line starts with its time, so only markup that works inside a line matters. On GitHub a $ may end a formula.
_MARKUP = re.compile(r"[\\`*\[\]<>~|]|\$(?!\d)|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")
# Many sites render Markdown with HTML allowed, and not all of them know the backslash before these.
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_ESCAPE = re.compile(r"\\([\\`*\[\]~|$_])|&(?:lt|gt|amp);")


def to_md(transcript: Transcript) -> str:
    blocks = []
    for paragraph in cut_paragraphs(transcript.segments):
        speaker = _escape(paragraph[0].speaker)
        label = f"**{speaker}:** " if speaker else ""
        blocks.append(f"[{time_of(paragraph)}] {label}{_escape(text_of(paragraph))}\n")
    return "\n".join(blocks)


def unescape(text: str) -> str:
    """Undo the escapes that `to_md` writes."""
    return _ESCAPE.sub(lambda escape: escape[1] or html.unescape(escape[0]), text)


def _escape(text: str | None) -> str:
    return _MARKUP.sub(lambda mark: _ENTITIES.get(mark[0], f"\\{mark[0]}"), one_line(text))
