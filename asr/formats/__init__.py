"""A transcript as text, JSON or subtitles, and back from JSON."""

from asr.core.errors import OptionError
from asr.core.results import Transcript
from asr.formats.plain import to_tsv, to_txt
from asr.formats.stored import read_transcript, to_json
from asr.formats.style import SubtitleStyle
from asr.formats.subtitles import to_srt, to_vtt

__all__ = ["FORMATS", "SubtitleStyle", "read_transcript", "render"]

FORMATS = ("txt", "json", "srt", "vtt", "tsv")
_DEFAULT_STYLE = SubtitleStyle()


def render(transcript: Transcript, format: str, style: SubtitleStyle = _DEFAULT_STYLE) -> str:
    """Return the whole file in one of `FORMATS`, to be saved as UTF-8. Only SRT and VTT have a style."""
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
    raise OptionError(f"Unknown output format {format!r}. Choose from {', '.join(FORMATS)}.", "output_format")
