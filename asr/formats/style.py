"""The limits that subtitles keep to."""

from dataclasses import dataclass

from asr.core.errors import OptionError


@dataclass(frozen=True, kw_only=True)
class SubtitleStyle:
    """How SRT and VTT cues are cut and shown.

    Parameters
    ----------
    max_line_width
        Most columns in a subtitle line; a Chinese, Japanese or Korean character takes two.
    max_line_count
        Most lines in a subtitle cue.
    max_cue_seconds
        Longest time that a subtitle cue stays on screen.
    max_words_per_line
        Most words in a whole subtitle cue, as in openai-whisper.
    highlight_words
        Underline each word in the subtitles while it is spoken.
    """

    max_line_width: int = 42
    max_line_count: int = 2
    max_cue_seconds: float = 7.0
    max_words_per_line: int | None = None
    highlight_words: bool = False

    def __post_init__(self) -> None:
        self._check("max_line_width", 1, 1000)
        self._check("max_line_count", 1, 100)
        self._check("max_cue_seconds", 0.5, 600, whole=False)
        if self.max_words_per_line is not None:
            self._check("max_words_per_line", 1, 1000)

    def _check(self, option: str, lowest: float, highest: float, whole: bool = True) -> None:
        value = getattr(self, option)
        if not isinstance(value, int if whole else (int, float)) or not lowest <= value <= highest:
            kind = "a whole number" if whole else "a number"
            raise OptionError(f"{option} must be {kind} from {lowest} to {highest}, not {value!r}.", option)
