"""What a live session reports."""

from dataclasses import dataclass
from typing import Literal

from asr.core.results import Segment, Transcript, Word

EventType = Literal[
    "speech_started", "tentative", "final", "speech_stopped", "committed", "completed", "failed", "cleared"
]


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

    @property
    def words(self) -> tuple[Word, ...]:
        """Those of `final`, if the model times words."""
        return self.segment.words if self.segment else ()
