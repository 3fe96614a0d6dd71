"""A transcript as text, JSON or subtitles, and back from JSON or subtitles."""

from asr.core.errors import OptionError
from asr.core.results import Transcript
from asr.formats.ass import to_ass
from asr.formats.cue_checks import check_subtitles
from asr.formats.markdown import to_md
from asr.formats.plain import to_tsv, to_txt
from asr.formats.reader import parse_transcript, read_transcript
from asr.formats.retiming import retime
from asr.formats.speakers import rename_speakers, to_rttm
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
    "retime",
]

FORMATS = ("txt", "json", "srt", "vtt", "tsv", "md")  # these hold the words, so every transcript has them
NAMED_FORMATS = ("rttm", "ass", "ttml")  # written only for those who ask
_SUBTITLE_WRITERS = {"srt": to_srt, "vtt": to_vtt, "ass": to_ass, "ttml": to_ttml}
SUBTITLE_FORMATS = tuple(_SUBTITLE_WRITERS)
_DEFAULT_STYLE = SubtitleStyle()


def render(transcript: Transcript, format: str, style: SubtitleStyle = _DEFAULT_STYLE, *, name: str = "audio") -> str:
    """Return the whole file in one of `FORMATS`, or as `ass`, `ttml` or `rttm`, to be saved as UTF-8.

    The style is for subtitles, and for the cuts that JSON saves. Only RTTM, which needs speakers, holds the name.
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
    if format in SUBTITLE_FORMATS:
        return _SUBTITLE_WRITERS[format](transcript, style)
    known = ", ".join(FORMATS + NAMED_FORMATS)
    raise OptionError(f"Unknown output format {format!r}. Choose from {known}.", "output_format")
