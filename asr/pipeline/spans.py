"""The record of what became of every stretch of a channel, and the warnings that follow from it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from asr.audio.window import FRAME_SECONDS
from asr.core.results import Notice, Span
from asr.pipeline.diagnosis import Diagnosis, Fault

MAX_QUOTED_CHARACTERS = 200
MESSAGES = {
    "hallucination": "nobody seems to speak here, so this text was left out",
    "guessed_ending": "the model went on after the audio had ended, so those words were left out",
    "missing_text": "there seems to be speech here that has no text",
    "repetition": "the text repeats itself, and may not be what was said",
    "token_limit": "the token limit was reached, so words may be missing",
    "low_confidence": "the model is unsure of this text",
}


class SpanRecord:
    """Spans are added in order. Audio that none claims was skipped as non-speech, so they never leave a hole."""

    def __init__(self, channel: int, start: float) -> None:
        self.spans: list[Span] = []
        self.end = start
        self._channel = channel

    def add(self, part: Diagnosis) -> None:
        window = part.attempt.window
        self.skip_until(window.start)
        if window.end <= self.end:
            return
        rest = _verdict(part)
        for rejected in sorted(_rejected_spans(part), key=lambda span: span.start):
            # Even a phrase with no length, or one in the lead-in, gets some of the time and so a warning.
            start = min(max(rejected.start, self.end), max(self.end, window.end - FRAME_SECONDS))
            self._extend(start, rest)
            self._extend(min(max(rejected.end, start + FRAME_SECONDS), window.end), rejected)
        self._extend(window.end, rest)

    def skip_until(self, seconds: float) -> None:
        self._extend(seconds, Span(0, 0, "non_speech"))

    def _extend(self, end: float, like: Span) -> None:
        last = self.spans[-1] if self.spans else None
        has_length = end - self.end > 1e-6
        is_alike = last and (last.state, last.reason) == (like.state, like.reason)
        if last and (is_alike or (like.state == "rejected" and not has_length)):
            is_new_text = like.rejected_text not in last.rejected_text
            text = f"{last.rejected_text} {like.rejected_text}".strip() if is_new_text else last.rejected_text
            self.spans[-1] = replace(
                last, end=max(end, self.end), rejected_text=text, reason=last.reason or like.reason
            )
        elif has_length:
            self.spans.append(replace(like, start=self.end, end=end, channel=self._channel))
        self.end = self.spans[-1].end if self.spans else self.end


def warnings_for(spans: Iterable[Span]) -> Iterator[Notice]:
    for span in spans:
        if span.reason:
            text = span.rejected_text
            quoted = text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[:MAX_QUOTED_CHARACTERS]}…"
            message = MESSAGES[span.reason] + (f": {quoted!r}" if text else "")
            yield Notice(span.reason, message, round(span.start, 3), round(span.end, 3))


def _verdict(part: Diagnosis) -> Span:
    """Return the state of whatever in the part is not rejected. Its times are left to the record."""
    attempt = part.attempt
    if not part.phrases:
        return Span(0, 0, "non_speech")
    if part.is_repetitive or part.contested is Fault.ECHO:
        return Span(
            0, 0, "text", "repetition", "" if attempt.loop_index is None else attempt.text(attempt.loop_index).strip()
        )
    if part.hit_token_limit:
        return Span(0, 0, "text", "token_limit")
    return Span(0, 0, "text", "low_confidence" if part.is_low_confidence else None)


def _rejected_spans(part: Diagnosis) -> Iterator[Span]:
    attempt, window = part.attempt, part.attempt.window
    for phrase in attempt.phrases:
        if phrase not in part.phrases:
            start, end = attempt.bounds(phrase)
            text = attempt.text(phrase.first, phrase.stop).strip()
            yield Span(window.start + start, window.start + end, "rejected", "hallucination", text)
    is_explained = part.phrases and (part.is_repetitive or part.hit_token_limit)  # by a warning of its own
    gaps = part.gaps or (part.thin_phrases if part.contested is Fault.FEW_TOKENS else [])
    for gap in () if is_explained else gaps:
        start, end = window.speech_within(*gap)
        yield Span(window.start + start, window.start + end, "rejected", "missing_text")
    if attempt.guessed_ending.strip() and not window.is_continued:  # or else the next window has the true words
        yield Span(window.end, window.end, "rejected", "guessed_ending", attempt.guessed_ending.strip())
