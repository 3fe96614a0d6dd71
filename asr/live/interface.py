"""A live session's settings, and what it reports. Free of heavy imports, for `--help`."""

from dataclasses import dataclass
from typing import Literal

from asr.core.checks import check_fields, check_range
from asr.core.results import Segment, Transcript, Word

ENDED = "the live session has ended, and takes no more audio"

_RANGES = {
    "threshold": (0, 1),
    "prefix_seconds": (0, 10),
    "silence_seconds": (0, 60),
    "max_buffer_seconds": (1, 3600),
}

EventType = Literal[
    "speech_started", "tentative", "final", "speech_stopped", "committed", "completed", "failed", "cleared"
]


@dataclass(frozen=True, kw_only=True)
class LiveSettings:
    """Live settings.

    Parameters
    ----------
    detect_turns
        Speech starts a turn, and silence ends it. Without this, a turn lasts until it is committed.
    threshold
        The probability of speech that starts a turn. With ignore_background, a higher one also needs a louder voice.
    prefix_seconds
        Audio from before the speech that a turn includes.
    silence_seconds
        The silence that ends a turn.
    ignore_background
        Let no voice start a turn that is much quieter than the one before it. For one speaker near the microphone.
    incremental
        Decode while a turn goes on. Without this, it is decoded at its end, as a file is.
    max_buffer_seconds
        Audio that may wait to be transcribed. Beyond that, no more is taken until there is room.
    """

    detect_turns: bool = True
    threshold: float = 0.5
    prefix_seconds: float = 0.3
    silence_seconds: float = 0.8
    ignore_background: bool = False
    incremental: bool = True
    max_buffer_seconds: float = 60.0

    def __post_init__(self) -> None:
        check_fields(self)
        for name, (low, high) in _RANGES.items():
            check_range(name, getattr(self, name), low, high)


@dataclass(frozen=True)
class LiveEvent:
    """Something about one turn. Times are seconds since the session's first sample.

    `final` adds to the text for good. `tentative` is what seems to follow all final text, and replaces the last such
    event. Both keep their leading space. `committed` says that the turn has all its audio, and `completed` that it has
    all its text.
    """

    type: EventType
    turn: int  # rises from one turn to the next, not always by one
    text: str = ""
    start: float | None = None
    end: float | None = None
    segment: Segment | None = None  # of `final`
    transcript: Transcript | None = None  # of `completed`
    error: Exception | None = None  # of `failed`
    tentative_words: tuple[Word, ...] = ()  # of `tentative`, if the model times words

    @property
    def words(self) -> tuple[Word, ...]:
        """Those of `final`, if the model times words."""
        return self.segment.words if self.segment else ()
