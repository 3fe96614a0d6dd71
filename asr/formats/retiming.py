"""Mending an offset or a drift in a transcript's times, with no audio."""

from dataclasses import replace
from typing import TypeVar

from asr.core.checks import check_range
from asr.core.errors import OptionError
from asr.core.results import Cut, Notice, Segment, Transcript, Turn, Word
from asr.formats.style import exact_rate

MAX_SHIFT_SECONDS = 1_000_000

Timed = TypeVar("Timed", Segment, Word, Turn, Notice)


def retime(
    transcript: Transcript, shift: float = 0.0, frame_rate_from: float | None = None, frame_rate: float | None = None
) -> Transcript:
    """Return the transcript for a video that plays the same frames at another rate, and then `shift` seconds later."""
    check_range("shift", shift, -MAX_SHIFT_SECONDS, MAX_SHIFT_SECONDS)
    stretch = 1.0
    if frame_rate_from is not None:
        if frame_rate is None:
            raise OptionError("frame_rate_from needs frame_rate, the rate of the video that you have.", "frame_rate")
        check_range("frame_rate_from", frame_rate_from, 10, 240)
        check_range("frame_rate", frame_rate, 10, 240)
        stretch = float(exact_rate(frame_rate_from) / exact_rate(frame_rate))
    if not shift and stretch == 1:
        return transcript

    def moved(seconds: float) -> float:
        return max(0.0, round(seconds * stretch + shift, 3))

    def at_new_times(part: Timed) -> Timed:
        return part if part.start is None else replace(part, start=moved(part.start), end=moved(part.end or 0))

    def moved_cut(cut: Cut) -> Cut:
        return Cut(moved(cut.start), moved(cut.end), moved(cut.speech_start), moved(cut.speech_end), cut.speaker)

    for segment in transcript.segments:
        if segment.text.strip() and segment.end > 0 and not moved(segment.end):
            message = f"shift {shift:g} would put {segment.text.strip()[:40]!r} before the start; remove that first."
            raise OptionError(message, "shift")
    return replace(
        transcript,
        segments=tuple(
            replace(at_new_times(each), words=tuple(map(at_new_times, each.words))) for each in transcript.segments
        ),
        duration=moved(transcript.duration),
        warnings=tuple(map(at_new_times, transcript.warnings)),
        turns=tuple(map(at_new_times, transcript.turns)),
        spans=(),
        cuts=tuple(map(moved_cut, transcript.cuts)) if stretch == 1 else (),
    )
