"""The limits that subtitles keep to: as the user gives them, and as they work out for a transcript."""

import math
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any, Literal, get_args

from asr.core.errors import OptionError
from asr.core.languages import parse_language
from asr.core.results import Transcript
from asr.formats.breaks import display_width

Preset = Literal["netflix", "bbc"]

USUAL_FRAME_RATE = 25
_WIDE_LANGUAGES = ("zh", "yue", "ja", "ko")
_RANGES = {
    "max_line_width": (1, 1000),
    "max_line_count": (1, 100),
    "max_cue_seconds": (0.5, 600.0),
    "max_words_per_line": (1, 1000),
    "max_cps": (1.0, 1000.0),
    "min_cue_seconds": (0.0, 600.0),
    "min_gap_frames": (0, 100),
    "frame_rate": (10.0, 240.0),
}
# Netflix's columns in a line and characters a second, for adults. A Chinese, Japanese or Korean character takes two.
_NETFLIX = {
    "ar": (42, 20), "en": (42, 20), "hi": (42, 22), "ja": (26, 4), "ko": (32, 12), "th": (35, 17), "yue": (32, 9),
    "zh": (32, 9),
}  # fmt: skip
_NETFLIX_OTHERS = (42, 17)


@dataclass(frozen=True, kw_only=True)
class SubtitleStyle:
    """How subtitle cues are cut, timed and shown. Only the limits that are given change cues that were read.

    Parameters
    ----------
    preset
        A broadcaster's limits, for the subtitles' language. Those that you give win over it.
    max_line_width
        Most columns in a subtitle line, by default 42. A Chinese, Japanese or Korean character takes two.
    max_line_count
        Most lines in a subtitle cue, by default 2.
    max_cue_seconds
        Longest time that a subtitle cue stays on screen, by default 7.
    max_words_per_line
        Most words in a whole subtitle cue, as in openai-whisper.
    max_cps
        Most characters to read in a second, by default 20, or 10 in Chinese, Japanese and Korean.
    min_cue_seconds
        Shortest time that a subtitle cue stays on screen, by default 5/6.
    min_gap_frames
        Least gap between two subtitle cues, by default 2. Without a frame rate, there are 25 frames a second.
    frame_rate
        The video's frames a second, such as 25 or 23.976. Subtitle cues start and end on frames.
    subtitle_language
        The subtitles' language, for presets, abbreviations and tags. The default is the transcript's.
    highlight_words
        Underline each word in the subtitles while it is spoken.
    recut
        Cut subtitle cues afresh, and keep none that were read or saved.
    """

    preset: Preset | None = None
    max_line_width: int | None = None
    max_line_count: int | None = None
    max_cue_seconds: float | None = None
    max_words_per_line: int | None = None
    max_cps: float | None = None
    min_cue_seconds: float | None = None
    min_gap_frames: int | None = None
    frame_rate: float | None = None
    subtitle_language: str | None = None
    highlight_words: bool = False
    recut: bool = False

    def __post_init__(self) -> None:
        if self.preset not in (None, *get_args(Preset)):
            raise OptionError(f"preset must be {' or '.join(get_args(Preset))}, not {self.preset!r}.", "preset")
        for option, (lowest, highest) in _RANGES.items():
            value, is_whole = getattr(self, option), isinstance(lowest, int)
            if value is not None and not (isinstance(value, int | type(lowest)) and lowest <= value <= highest):
                kind = "a whole number" if is_whole else "a number"
                raise OptionError(f"{option} must be {kind} from {lowest:g} to {highest:g}, not {value!r}.", option)
        if (self.min_cue_seconds or 0) > (self.max_cue_seconds or Rules.max_cue_seconds):
            raise OptionError("min_cue_seconds must not be above max_cue_seconds.", "min_cue_seconds")
        if self.subtitle_language is not None:
            parse_language(str(self.subtitle_language), "subtitle_language")


def given_limits(style: SubtitleStyle) -> dict[str, Any]:
    """Return the settings that decide where cues are cut, as far as the user has given them."""
    given = {name: value for name, value in asdict(style).items() if value is not None and value is not False}
    return {name: value for name, value in given.items() if name not in ("recut", "subtitle_language")}


def exact_rate(frame_rate: float) -> Fraction:
    """Return a frame rate as a ratio. 23.976, 29.97 and their like are short for 24,000/1,001 and so on."""
    slowed = Fraction(1000 * round(frame_rate), 1001)
    return slowed if abs(frame_rate - slowed) < 0.005 else Fraction(frame_rate).limit_denominator(1000)


def text_language(transcript: Transcript, style: SubtitleStyle) -> str | None:
    if style.subtitle_language:
        return parse_language(style.subtitle_language).code
    return transcript.translated_into or transcript.language


@dataclass(frozen=True, kw_only=True)
class Rules:
    """A style for one transcript, with the preset's figures and the defaults filled in."""

    language: str | None
    is_wide: bool  # its characters take two columns, and any other counts as half of one
    rewraps_given_cues: bool
    retimes_given_cues: bool
    recut: bool
    max_cps: float
    max_line_width: int = 42
    max_line_count: int = 2
    max_cue_seconds: float = 7.0
    max_words_per_line: int | None = None
    min_cue_seconds: float = 5 / 6
    min_gap_frames: int = 2
    frame_rate: float | None = None
    seconds_per_word: float = 0.0
    max_shift_seconds: float = 0.5  # by which a cue may come before or after its first word, to win time for reading

    @property
    def gap_seconds(self) -> float:
        return float(self.min_gap_frames / exact_rate(self.frame_rate or USUAL_FRAME_RATE))

    def reading_seconds(self, columns: int, words: int) -> float:
        return max(columns / (1 + self.is_wide) / self.max_cps, words * self.seconds_per_word)


def rules_for(transcript: Transcript, style: SubtitleStyle) -> Rules:
    language, given, opening = text_language(transcript, style), given_limits(style), transcript.text[:500]
    is_wide = language in _WIDE_LANGUAGES if language else display_width(opening) > 1.5 * len(opening)
    figures: dict[str, Any] = {"max_cps": 10 if is_wide else 20}
    if style.preset == "netflix":
        if opening and not language:
            raise OptionError("Netflix's figures depend on the language: give subtitle_language.", "subtitle_language")
        width, speed = _NETFLIX.get(language or "", _NETFLIX_OTHERS)
        figures = {"max_line_width": width, "max_cps": speed, "max_shift_seconds": 3 / (style.frame_rate or 25)}
    elif style.preset == "bbc":
        figures |= {"max_line_width": 37, "seconds_per_word": 0.3} | ({} if is_wide else {"max_cps": math.inf})
    if style.highlight_words or style.max_words_per_line:  # then each word is to show as it is said
        figures["max_shift_seconds"] = 0
    return Rules(
        language=language,
        is_wide=is_wide,
        rewraps_given_cues=bool(given.keys() & {"preset", "max_line_width", "max_line_count", "max_words_per_line"}),
        retimes_given_cues=bool(given.keys() & {"preset", "max_cps", "min_cue_seconds", "min_gap_frames"}),
        recut=style.recut,
        **figures | {name: given[name] for name in given.keys() & _RANGES},
    )
