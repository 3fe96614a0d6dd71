"""A window's final attempts as segments, on the recording's clock."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from statistics import fmean

import numpy as np

from asr.audio.window import FRAME_SECONDS, Window, frames
from asr.contract.family import Phrase
from asr.core.results import Notice, Segment, Word
from asr.engine.requests import Clip
from asr.pipeline.attempt import Attempt
from asr.pipeline.diagnosis import Diagnosis
from asr.pipeline.phrases import PAUSE_SECONDS
from asr.pipeline.plan import Plan
from asr.pipeline.word_times import time_words
from asr.pipeline.words import TokenWord, convert_script, group_words
from asr.text.sentences import ends_sentence
from asr.text.words import UNSPACED_LETTER
from asr.timing import force
from asr.timing.borders import within_speech
from asr.timing.refine import refine

SEGMENT_PAUSE_FRAMES = frames(0.35)  # ends a segment, when the model gives no times
PUNCTUATION_PULL_SECONDS = 1.0  # how far such an end may move to fall on punctuation
LONGEST_CUE_SECONDS = 7.0


@dataclass(frozen=True)
class Draft:
    """A segment whose words may still change at a seam; not a live draft. Its times are on the recording's clock."""

    attempt: Attempt
    phrase: Phrase
    words: list[TokenWord]
    start: float
    end: float
    model: str
    is_timed_by_attention: bool = False  # its model's own, which runs ahead of the speech

    def as_its_words(self) -> "Draft":
        """Return it with the times of its first and last word, if they have any."""
        first, last = self.words[0].times, self.words[-1].times
        return replace(self, start=first[0], end=last[1]) if first and last else self


async def draft_segments(plan: Plan, part: Diagnosis, needs_times: bool = False) -> list[Draft]:
    attempt, window = part.attempt, part.attempt.window
    drafts = [draft for phrase in part.phrases if (draft := _draft_of(plan, attempt, phrase))]
    if not drafts:
        return []
    # Windows are joined by a space, except in scripts that use none.
    opening = drafts[0].words[0].text.lstrip()
    drafts[0].words[0].text = opening if UNSPACED_LETTER.match(opening) else f" {opening}"

    if attempt.instruction.to_language and not plan.has_own_times:  # what was spoken will time it
        return [sentence for draft in drafts for sentence in _split_into_sentences(plan, draft)]
    wants_times = needs_times or plan.options.word_timestamps or (plan.aligner and not plan.has_own_times)
    aligned = await _align(plan, attempt, drafts) if wants_times else []
    drafts = aligned or drafts
    if plan.options.word_timestamps and not aligned:
        message = "the words could not be aligned with the audio"
        plan.warnings.append(Notice("no_word_times", message, window.start, window.end))
    if aligned and not plan.has_own_times:
        return [sentence for draft in drafts for sentence in _split_into_sentences(plan, draft)]
    drafts = [each for draft in drafts for each in _split_at_pauses(draft, window)]
    if not plan.has_own_times and any(draft.end - draft.start > LONGEST_CUE_SECONDS for draft in drafts):
        message = "this speech has no pause and the model gives no times, so subtitle cues within it are estimates"
        plan.warnings.append(Notice("estimated_times", message, window.start, window.end))
    return drafts


def with_refined_times(drafts: Sequence[Draft]) -> Iterator[Draft]:
    """Yield final drafts with their words fitted to the sound. The words of a translation are not what was said."""
    for _, group in groupby(drafts, lambda draft: id(draft.attempt)):
        alike = list(group)
        attempt, words = alike[0].attempt, [word for draft in alike for word in draft.words]
        if attempt.instruction.to_language or not all(word.times for word in words):
            yield from alike
            continue
        window, texts, times = attempt.window, [word.text for word in words], np.array([word.times for word in words])
        refined = refine(window, texts, times - window.start, alike[0].is_timed_by_attention) + window.start
        pairs = map(tuple, refined.tolist())
        yield from (replace(each, words=[replace(word, times=next(pairs)) for word in each.words]) for each in alike)


def to_segment(draft: Draft, speaker: str | None, not_before: float) -> Segment:
    """Return the final segment. `not_before` is where the one before it ended, which another window may have timed."""
    attempt, phrase = draft.attempt, draft.phrase
    latest = math.floor(attempt.window.end * 1000) / 1000

    def on_clock(seconds: float) -> float:
        return max(not_before, round(min(seconds, latest), 3))

    words = [
        Word(
            word=word.text,
            start=on_clock(word.times[0]),
            end=on_clock(word.times[1]),
            probability=fmean(math.exp(token.logprob) for token in word.spoken),
            speaker=speaker,
            unsure=word.is_unsure,
        )
        for word in draft.words
        if word.times and attempt.options.word_timestamps
    ]
    tokens = [token for word in draft.words for token in word.tokens]
    ids, indices = attempt.hypothesis.tokens, attempt.indices_in(phrase)
    opening, closing = ids[phrase.first : indices[0]], ids[indices[-1] + 1 : phrase.stop]  # the timestamps
    return Segment(
        start=words[0].start if words else on_clock(draft.start),
        end=words[-1].end if words else on_clock(draft.end),
        text="".join(word.text for word in draft.words),
        language=attempt.language,
        speaker=speaker,
        model=draft.model,
        words=tuple(words),
        tokens=(*opening, *(token.id for token in tokens), *closing),
        token_logprobs=tuple((token.utf8, token.logprob) for token in tokens),
        confidence=math.exp(fmean(token.logprob for token in tokens)),
        temperature=attempt.temperature,
        avg_logprob=attempt.mean_logprob,
        compression_ratio=attempt.compression_ratio,
        no_speech_prob=attempt.no_speech_probability,
    )


def _draft_of(plan: Plan, attempt: Attempt, phrase: Phrase) -> Draft | None:
    words = group_words(attempt, phrase.first, phrase.stop)
    for word in words:
        word.text = plan.model.postprocess_text(word.text)
    words = [word for word in words if word.text.strip()]
    if not words:
        return None
    words[-1].text = words[-1].text.rstrip()
    if script := plan.script_for(attempt.language, attempt.text()):
        convert_script(words, script)
    if plan.spelling:
        plan.spelling.respell(words)
    least_logprob = math.log(plan.model.thresholds.unsure_probability)
    for word in words:
        word.is_unsure = any(token.logprob < least_logprob for token in word.spoken)
    window = attempt.window
    start, end = window.speech_within(*attempt.bounds(phrase))
    return Draft(attempt, phrase, words, window.start + start, window.start + end, plan.name)


def _split_into_sentences(plan: Plan, draft: Draft) -> Iterator[Draft]:
    """Cut after each sentence, and at each pause between words that have been aligned."""
    is_punctuated = plan.model.capabilities.punctuates and plan.options.punctuation
    least_pause = PAUSE_SECONDS if is_punctuated else SEGMENT_PAUSE_FRAMES * FRAME_SECONDS
    stops = [
        stop
        for stop, (word, following) in enumerate(pairwise(draft.words), 1)
        if ends_sentence(word.text, following.text)
        or (word.times and following.times and following.times[0] - word.times[1] >= least_pause)
    ]
    for first, stop in pairwise([0, *stops, len(draft.words)]):
        yield replace(draft, words=draft.words[first:stop]).as_its_words()


def _split_at_pauses(draft: Draft, window: Window) -> Iterator[Draft]:
    """Share an untimed phrase's words out among the stretches of speech, by their length and their punctuation."""
    if draft.phrase.start is not None:
        yield draft
        return
    lengths = list(accumulate(len(word.text.encode()) for word in draft.words))
    spoken_by = [length / lengths[-1] * window.speech_seconds() for length in lengths]  # at each word's end
    first_word, start = 0, draft.start
    for pause in window.pauses(SEGMENT_PAUSE_FRAMES):
        pause_start, pause_end = (window.start + frame * FRAME_SECONDS for frame in pause)
        spoken = window.speech_seconds(0, pause_start - window.start)
        misfits = {
            index + 1: abs(spoken_by[index] - spoken) - PUNCTUATION_PULL_SECONDS * (not word.text[-1].isalnum())
            for index, word in enumerate(draft.words)
        }
        stop_word = min(misfits, key=misfits.__getitem__)
        if start < pause_start and pause_end < draft.end and first_word < stop_word < len(draft.words):
            yield replace(draft, words=draft.words[first_word:stop_word], start=start, end=pause_start)
            first_word, start = stop_word, pause_end
    yield replace(draft, words=draft.words[first_word:], start=start)


async def _align(plan: Plan, attempt: Attempt, drafts: list[Draft]) -> list[Draft]:
    """Return the drafts with their words' times, or nothing if they cannot be aligned."""
    window, words = attempt.window, [word for draft in drafts for word in draft.words]
    times = await _times_by_aligner(plan, attempt, words)
    if times is None and (own_times := await time_words(plan, attempt, words)):
        times = within_speech(window, own_times)
        by_attention = bool(plan.model.alignment_probe(attempt.instruction))
        drafts = [replace(draft, is_timed_by_attention=by_attention) for draft in drafts]
    if times is None:
        return []
    for word, (start, end) in zip(words, times, strict=True):
        word.times = window.start + start, window.start + end
    return drafts


async def _times_by_aligner(plan: Plan, attempt: Attempt, words: list[TokenWord]) -> list[tuple[float, float]] | None:
    """Return the words' times from the plan's aligner, if it has one and they are the words that were spoken."""
    if plan.aligner is None or attempt.instruction.to_language:
        return None
    clip = Clip(plan.aligner, attempt.window.samples, priority=attempt.clip.priority)
    language, texts = attempt.language, [word.text for word in words]

    async def align() -> list[tuple[float, float]] | None:
        timings = await force(plan.engine, clip, attempt.window, language, texts)
        return None if timings is None else [(float(timing.start), float(timing.end)) for timing in timings]

    try:
        return await plan.engine.checkpoint.answer(clip, ("word times", attempt.window.start, language, texts), align)
    finally:
        plan.engine.release(clip, keep=False)
