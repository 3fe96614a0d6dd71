"""Markdown: paragraphs, each with its time and speaker."""

import html
import re

from asr.core.results import Transcript
from asr.formats.edits import with_leading_space
from asr.formats.lines import one_line
from asr.formats.paragraphs import cut_paragraphs

# Every line starts with its time, so only markup that works inside a line matters. On GitHub a $ may end a formula.
_MARKUP = re.compile(r"[\\`*\[\]<>~|]|\$(?!\d)|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")
# Many sites render Markdown with HTML allowed, and not all of them know the backslash before these.
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_ESCAPE = re.compile(r"\\([\\`*\[\]~|$_])|&(?:lt|gt|amp);")


def to_md(transcript: Transcript) -> str:
    blocks = []
    for paragraph in cut_paragraphs(transcript.segments):
        texts = [paragraph[0].text]
        for segment in paragraph[1:]:
            texts.append(with_leading_space(segment.text, texts[-1]))
        speaker = _escape(paragraph[0].speaker)
        label = f"**{speaker}:** " if speaker else ""
        blocks.append(f"[{_clock(paragraph[0].start)}] {label}{_escape(''.join(texts))}\n")
    return "\n".join(blocks)


def unescape(text: str) -> str:
    """Undo the escapes that `to_md` writes."""
    return _ESCAPE.sub(lambda escape: escape[1] or html.unescape(escape[0]), text)


def _escape(text: str | None) -> str:
    return _MARKUP.sub(lambda mark: _ENTITIES.get(mark[0], f"\\{mark[0]}"), one_line(text))


def _clock(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"
