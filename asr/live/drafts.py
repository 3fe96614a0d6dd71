"""A draft of live audio that is still growing: one attempt at its window, with no retry."""

import math
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from asr.audio.window import Window
from asr.core.results import Notice, Segment, Span
from asr.engine.requests import Priority
from asr.live.words import joined, split_into_words
from asr.loading.registry import published_thresholds
from asr.pipeline.diagnosis import SHORTEST_WORD_SECONDS, Diagnosis
from asr.pipeline.fallback import WindowDecoder
from asr.pipeline.language import Labelled, LanguageTracker
from asr.pipeline.plan import Plan
from asr.pipeline.routing import routed
from asr.pipeline.segments import draft_segments, to_segment
from asr.pipeline.spans import SpanRecord, warnings_for
from asr.pipeline.written_form import in_written_form
from asr.sampling.params import Hypothesis

NEWEST_SECONDS = 1.0  # speech may have no text yet for this long, since its words are unfinished
SKIPPED_SECONDS = 0.5  # of clear voice with no text
AMPLE_VOICE_SECONDS = 1.0  # with this much clear voice, the pipeline's own checks are enough
NEW_LANGUAGE_SECONDS = 4.0  # of speech
EVEN_ODDS = 0.5


class Opening(NamedTuple):
    """The first tokens of a draft."""

    language: str | None
    hypothesis: Hypothesis


@dataclass(frozen=True)
class Decode:
    """What was heard in a window. Times are on the session's clock."""

    window: Window
    words: list[Segment]
    warnings: list[Notice]
    needs_retry: bool = False  # a draft that loops, or skips speech
    openings: list[Opening] = field(default_factory=list)  # of a draft: for each word, the tokens up to its end
    doubted_from: float | None = None  # of a draft: the second from which the language may be changing

    def is_speech(self, plan: Plan) -> bool:
        """Whether these are words, and not a noise that voice activity took for one.

        Voice activity, the model's probability of speech and its confidence each have a vote, and two must agree.
        """
        options = plan.options
        if not self.words or options.no_speech_threshold is None or options.logprob_threshold is None:
            return bool(self.words)
        has_voice = self.window.clear_seconds() >= SHORTEST_WORD_SECONDS
        most_no_speech = options.no_speech_threshold if has_voice else EVEN_ODDS
        hears_speech = min(word.no_speech_prob for word in self.words) <= most_no_speech
        writer = self.words[0].model
        thresholds = published_thresholds(writer) if plan.router and writer else plan.model.thresholds
        least_confidence = math.exp(options.logprob_threshold / thresholds.logprob_scale)
        is_confident = joined(self.words).confidence >= least_confidence
        return has_voice + hears_speech + is_confident >= 2 or self.window.clear_seconds() >= AMPLE_VOICE_SECONDS

    def warnings_if_rejected(self) -> list[Notice]:
        text = "".join(word.text for word in self.words).strip()
        spans = [Span(self.window.start, self.window.end, "rejected", "hallucination", text)] if text else []
        return [*self.warnings, *warnings_for(spans)]


async def decode_draft(plan: Plan, window: Window, final_until: float, opening: Opening | None) -> Decode:
    """Decode once, and judge the text after `final_until`. More audio soon mends most faults, so nothing is retried.

    `opening` is how an earlier draft from the same start began. The model reads it, which is quicker than writing it.
    """
    words: list[Segment] = []
    openings: list[Hypothesis] = []
    record, needs_retry = SpanRecord(0, window.start), False
    with closing(plan.engine):  # which keeps nothing in the cache: this very audio will not come again
        tracker = LanguageTracker(plan, lambda part: WindowDecoder(plan, part, Priority.LIVE))
        passages = [*await tracker.add(WindowDecoder(plan, window, Priority.LIVE)), *tracker.finish()]
        goes_on = opening and [language for _, language in passages] == [opening.language]
        search = {"opening": opening.hypothesis} if opening and goes_on else {}
        for passage, language in passages:
            async with routed(passage, language) as decoder:
                instruction = decoder.plan.with_earlier_text(decoder.plan.instruction(language), plan.earlier_tokens)
                part = await decoder.first_attempt(instruction, **search)
                drafts = in_written_form(plan, await draft_segments(decoder.plan, part))
            for draft in drafts:
                words += split_into_words(to_segment(draft, None, words[-1].end if words else 0), 0)
                openings += [part.attempt.before(word.tokens[-1].position + 1).hypothesis for word in draft.words]
            record.add(part)
            needs_retry |= _needs_retry(part, final_until)
    is_reusable = len(openings) == len(words) and len(passages) == 1
    unended = [Opening(passages[0][1], each._replace(ended=False)) for each in openings if is_reusable]
    warnings = [*plan.warnings, *warnings_for(record.spans)]
    doubts = [each for each in (tracker.doubted_from(), _unproved_from(plan, passages)) if each is not None]
    return Decode(window, words, warnings, needs_retry, unended, min(doubts, default=None))


def _unproved_from(plan: Plan, passages: list[Labelled]) -> float | None:
    """Return where the last passage starts, if it is too short to bring a new language into the session."""
    *earlier, (decoder, language) = passages
    known = {*plan.earlier_languages, *(each for _, each in earlier)}
    is_unproved = known and language not in known and decoder.window.speech_seconds() < NEW_LANGUAGE_SECONDS
    return decoder.window.start if is_unproved and plan.candidates else None


def _needs_retry(part: Diagnosis, final_until: float) -> bool:
    window = part.attempt.window
    first, last = final_until - window.start, window.seconds - NEWEST_SECONDS
    gaps = [*part.gaps, *part.attempt.overlong_words]
    skips = any(
        window.clear_seconds(max(start, first), max(0, min(end, last))) > SKIPPED_SECONDS for start, end in gaps
    )
    return skips or part.is_repetitive or part.hit_token_limit
