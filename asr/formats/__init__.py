"""A transcript as text, JSON, subtitles or a document, and back from JSON or subtitles."""

import datetime

from asr.core.errors import OptionError
from asr.core.results import Transcript
from asr.formats.ass import to_ass
from asr.formats.cue_checks import check_subtitles
from asr.formats.documents import lay_out, to_html
from asr.formats.markdown import to_md
from asr.formats.plain import to_tsv, to_txt
from asr.formats.reader import parse_transcript, read_transcript
from asr.formats.retiming import retime
from asr.formats.speakers import rename_speakers, talk_by_speaker, to_rttm
from asr.formats.stored import to_json
from asr.formats.style import SubtitleStyle
from asr.formats.subtitles import to_srt, to_vtt
from asr.formats.ttml import to_ttml

__all__ = [
    "FORMATS",
    "NAMED_FORMATS",
    "SUBTITLE_FORMATS",
    "SubtitleStyle",
    "check_subtitles",
    "parse_transcript",
    "read_transcript",
    "rename_speakers",
    "render",
    "render_bytes",
    "retime",
    "talk_by_speaker",
]

FORMATS = ("txt", "json", "srt", "vtt", "tsv", "md")  # these hold the words, so every transcript has them
NAMED_FORMATS = ("rttm", "ass", "ttml", "html", "docx")  # written only for those who ask
_SUBTITLE_WRITERS = {"srt": to_srt, "vtt": to_vtt, "ass": to_ass, "ttml": to_ttml}
SUBTITLE_FORMATS = tuple(_SUBTITLE_WRITERS)
_DEFAULT_STYLE = SubtitleStyle()


def render_bytes(
    transcript: Transcript,
    format: str,
    style: SubtitleStyle = _DEFAULT_STYLE,
    *,
    name: str = "audio",
    date: datetime.date | None = None,
) -> bytes:
    """Return the file as it is saved: a Word file for `docx`, and otherwise what `render` gives, in UTF-8."""
    if format == "docx":
        from asr.formats.word import to_docx  # python-docx is slow to import

        return to_docx(lay_out(transcript, name, date))
    return render(transcript, format, style, name=name, date=date).encode(errors="replace")


def render(
    transcript: Transcript,
    format: str,
    style: SubtitleStyle = _DEFAULT_STYLE,
    *,
    name: str = "audio",
    date: datetime.date | None = None,
) -> str:
    """Return the whole file in one of `FORMATS` or `NAMED_FORMATS`, but for `docx`, which is not text.

    The style is for subtitles, and for the cuts that JSON saves. The name is the recording's in RTTM, which needs
    speakers, and a document's title. A document's date is today's, unless one is given.
    """
    match format:
        case "txt":
            return to_txt(transcript)
        case "json":
            return to_json(transcript, style)
        case "tsv":
            return to_tsv(transcript)
        case "md":
            return to_md(transcript)
        case "rttm":
            return to_rttm(transcript, name)
        case "html":
            return to_html(lay_out(transcript, name, date))
        case "docx":
            raise OptionError("A Word file is not text: call render_bytes.", "output_format")
    if format in SUBTITLE_FORMATS:
        return _SUBTITLE_WRITERS[format](transcript, style)
    known = ", ".join(FORMATS + NAMED_FORMATS)
    raise OptionError(f"Unknown output format {format!r}. Choose from {known}.", "output_format")
