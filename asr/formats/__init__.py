"""A transcript as text, JSON or subtitles, and back from JSON or subtitles."""

from asr.core.errors import OptionError
from asr.core.results import Transcript
from asr.formats.markdown import to_md
from asr.formats.plain import to_tsv, to_txt
from asr.formats.reader import parse_transcript, read_transcript
from asr.formats.speakers import rename_speakers, to_rttm
from asr.formats.stored import to_json
from asr.formats.style import SubtitleStyle
from asr.formats.subtitles import to_srt, to_vtt

__all__ = ["FORMATS", "SubtitleStyle", "parse_transcript", "read_transcript", "rename_speakers", "render"]

FORMATS = ("txt", "json", "srt", "vtt", "tsv", "md")  # these hold the words, so every transcript has them
_DEFAULT_STYLE = SubtitleStyle()


def render(transcript: Transcript, format: str, style: SubtitleStyle = _DEFAULT_STYLE, *, name: str = "audio") -> str:
    """Return the whole file in one of `FORMATS` or as `rttm`, to be saved as UTF-8.

    Only SRT and VTT have a style. Only RTTM, which needs speakers, holds the recording's name.
    """
    match format:
        case "txt":
            return to_txt(transcript)
        case "json":
            return to_json(transcript)
        case "srt":
            return to_srt(transcript, style)
        case "vtt":
            return to_vtt(transcript, style)
        case "tsv":
            return to_tsv(transcript)
        case "md":
            return to_md(transcript)
        case "rttm":
            return to_rttm(transcript, name)
    raise OptionError(f"Unknown output format {format!r}. Choose from {', '.join(FORMATS)}, rttm.", "output_format")
