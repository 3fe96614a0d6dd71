"""What a transcription returns. Times are seconds on the recording's own clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, NamedTuple


@dataclass(frozen=True, kw_only=True)
class Word:
    """A word with its punctuation and leading space, so that a segment's words add up to its text."""

    word: str
    start: float
    end: float
    probability: float
    speaker: str | None = None
    unsure: bool = False  # worth checking against the audio


@dataclass(frozen=True, kw_only=True)
class CueLook:
    """How a cue was laid out in its file. The segments of several speakers may share one."""

    format: str  # srt, vtt, ass or ttml
    number: int  # the cue's place in the file
    markup: str  # its lines as they were read, with their tags and labels
    settings: str = ""  # what its format has beside the times, such as a position or the name of a style
    identifier: str = ""  # in WebVTT
    implied: str = ""  # what the settings come to in other formats, as ASS tags


@dataclass(frozen=True, kw_only=True)
class Segment:
    """A phrase or sentence. `text` keeps its leading space, so that segments add up to the transcript."""

    start: float
    end: float
    text: str
    language: str | None = None
    speaker: str | None = None
    model: str | None = field(default=None, compare=False)  # that wrote it. Those that voted are joined by +
    words: tuple[Word, ...] = ()
    is_cue: bool = field(default=False, compare=False)  # read from subtitles, so it stays one cue
    look: CueLook | None = field(default=None, compare=False, repr=False)
    starts_paragraph: bool | None = field(default=None, compare=False, repr=False)  # where a person has said so
    tokens: tuple[int, ...] = ()
    # Each text token's UTF-8 and log-probability. These are not saved with a transcript.
    token_logprobs: tuple[tuple[bytes, float], ...] = field(default=(), compare=False, repr=False)
    confidence: float = 1.0  # the geometric mean of its text tokens' probabilities
    # The remaining figures describe the window that the segment was decoded in.
    temperature: float = 0.0
    avg_logprob: float = 0.0
    compression_ratio: float = 0.0
    no_speech_prob: float = 0.0


@dataclass(frozen=True)
class Notice:
    """Something that could not be mended or honoured. `code` is stable; `message` is for people."""

    code: str
    message: str
    start: float | None = None
    end: float | None = None

    def __str__(self) -> str:
        return self.message if self.start is None else f"{self.start:.1f}-{self.end:.1f} s: {self.message}"


@dataclass(frozen=True)
class Span:
    """What became of a stretch of one channel. A channel's spans cover it exactly once."""

    start: float
    end: float
    state: Literal["text", "non_speech", "rejected"]
    reason: str | None = None  # the code of its warning. A rejected span always has one
    rejected_text: str = ""
    channel: int = 0  # among the channels and tracks that were transcribed apart


@dataclass(frozen=True)
class Turn:
    """A stretch in which one person speaks. The turns of different speakers may overlap."""

    start: float
    end: float
    speaker: str


class Cut(NamedTuple):
    """When one cue is shown, and when its words are spoken."""

    start: float
    end: float
    speech_start: float
    speech_end: float
    speaker: str = ""


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """Everything said in one recording. `language` is a code, or None if it was not given and nobody spoke."""

    segments: tuple[Segment, ...]
    language: str | None
    duration: float
    warnings: tuple[Notice, ...] = ()
    model: str | None = None
    turns: tuple[Turn, ...] = ()  # from diarization
    spans: tuple[Span, ...] = field(default=(), compare=False, repr=False)  # not saved with a transcript
    translated_into: str | None = None  # the language of the text, if that is not the spoken one
    # How it was cut into cues when it was saved, and under which subtitle settings.
    cuts: tuple[Cut, ...] = field(default=(), compare=False, repr=False)
    cut_with: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    subtitle_header: str = field(default="", compare=False, repr=False)  # of the WebVTT or ASS file, with its styles

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    @property
    def confidence(self) -> float | None:
        """The mean of the segments' confidence, by the length of their text. None if there is no text."""
        lengths = [len(segment.text) for segment in self.segments]
        return fmean([segment.confidence for segment in self.segments], lengths) if any(lengths) else None


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A model that can be asked for, and what it can do."""

    name: str
    source: str  # a hub id or a folder
    revision: str  # changes whenever the model's files do
    backend: str
    languages: tuple[str, ...]
    translates: bool
    word_timestamps: bool
    translates_english_to: tuple[str, ...] = ()  # `translates` is into English
    on_demand: bool = False  # it is one of those that auto or best choose among, and loads when first needed


@dataclass(frozen=True, kw_only=True)
class MemoryPlan:
    """How the memory budget is shared out."""

    budget_bytes: int
    resident_bytes: int  # the program and the weights
    working_bytes: int  # the peak of one step, measured with dummy audio
    audio_bytes: int
    page_bytes: int
    window_bytes: int  # the pages of the largest window
    windows: int  # how many of those fit at once
    needed_bytes: int  # the smallest budget that would do


@dataclass(frozen=True, kw_only=True)
class EngineStatus:
    """The engines at one moment. The figures from `encoder_runs` to `restarts` count from the start."""

    alive: bool
    waiting_requests: int
    running_requests: int
    used_page_bytes: int  # by windows in progress
    encoder_cache_bytes: int  # by finished clips
    encoder_runs: int
    encoder_cache_hits: int
    preemptions: int
    retries: int
    restarts: int = 0  # of worker processes that died
    engines: int = 1  # that have their models loaded
