"""An attempt's word times, and the checks that rest on them: guessed endings, trailing loops and overlong words."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from asr.audio import SAMPLE_RATE
from asr.audio.window import Window, frames
from asr.pipeline.attempt import Attempt
from asr.pipeline.diagnosis import Diagnosis
from asr.pipeline.plan import Plan
from asr.pipeline.words import TokenWord, group_words
from asr.timing.attention import time_tokens
from asr.timing.borders import FADE_SECONDS

PADDING_SAMPLES = SAMPLE_RATE // 2
EDGE_SECONDS = 0.07
OVERRUN_SECONDS = 0.5
BREATH = 0.02  # its power, to the loudest speech
UNSURE_LOGPROB = -0.7
WORDS_BEFORE_LOOP = 4  # that must be of an ordinary length. Repeats of a longer phrase show as a gap


async def without_guessed_ending(plan: Plan, attempt: Attempt) -> Attempt:
    """Return the attempt less the words that align with the padding, where Whisper finishes a broken-off sentence."""
    if not attempt.phrases or attempt.options.no_speech_threshold is None:
        return attempt
    if attempt.hypothesis.times:
        return _without_word_for_a_breath(attempt)
    if not (_may_run_on(attempt) and plan.model.alignment_probe(attempt.instruction)):
        return attempt
    words = group_words(attempt, 0, attempt.loop_index or len(attempt.token_bytes))
    times = await time_words(plan, attempt, words, PADDING_SAMPLES) or []
    guessed = [word for word, (start, _) in zip(words[1:], times[1:], strict=False) if _is_over(attempt.window, start)]
    if guessed and _ends_after_the_speech(attempt):  # then the rest of that phrase is as much of a guess
        guessed = [
            word for word in words[1:] if word in guessed or word.tokens[0].position >= attempt.phrases[-1].first
        ]
    return _cut_before(attempt, guessed[0]) if guessed else attempt


def _without_word_for_a_breath(attempt: Attempt) -> Attempt:
    """Return a transducer's attempt less an unsure last word over a faint sound."""
    window, (*earlier, last) = attempt.window, group_words(attempt, 0, len(attempt.token_bytes))
    start, _ = attempt.hypothesis.times[last.spoken[0].position]
    is_faint = window.power[frames(start) :].max(initial=0) < BREATH * window.power.max()
    is_unsure = last.spoken[0].logprob < UNSURE_LOGPROB
    is_breath = is_faint and is_unsure and not window.clear_seconds(start + FADE_SECONDS)
    return _cut_before(attempt, last) if earlier and is_breath else attempt


async def without_trailing_loop(plan: Plan, attempt: Attempt) -> Attempt:
    """Return the attempt less a loop that began after the audio's last word."""
    if attempt.loop_index is None or attempt.options.no_speech_threshold is None:
        return attempt
    if not plan.model.alignment_probe(attempt.instruction):
        return attempt
    words = group_words(attempt, 0, len(attempt.token_bytes))
    words = words[: 1 + sum(word.tokens[0].position < attempt.loop_index for word in words)]  # one word comes again
    starts = [start for start, _ in await time_words(plan, attempt, words, PADDING_SAMPLES) or ()]
    heard = sum(not attempt.window.is_steady(start) for start in starts)
    if not 0 < heard < len(starts):
        return attempt
    # A word that lasts long may stand for real repeats. Voice activity cannot tell, since it gets used to them.
    last_starts = [*starts[:heard][-WORDS_BEFORE_LOOP:], attempt.window.seconds]
    longest_seconds = max(end - start for start, end in pairwise(last_starts))
    is_stretched = longest_seconds > plan.model.thresholds.longest_word_seconds
    return attempt if is_stretched else _cut_before(attempt, words[heard])


def _cut_before(attempt: Attempt, guessed: TokenWord) -> Attempt:
    first = guessed.tokens[0].position
    trimmed = replace(attempt.before(first), guessed_ending=attempt.text(first))
    # A loop or a token limit that was reached in the padding is harmless. One that left speech uncovered is not.
    return trimmed if attempt.hypothesis.ended or not Diagnosis(trimmed).gaps else attempt


def _may_run_on(attempt: Attempt) -> bool:
    """Whether the text may go on past the audio: speech is cut off, or the last phrase is timed after it."""
    window = attempt.window
    is_cut_off = window.speech_seconds(window.seconds - EDGE_SECONDS) > 0
    runs_over = (attempt.phrases[-1].end or 0) > window.seconds + OVERRUN_SECONDS
    return is_cut_off or runs_over or _ends_after_the_speech(attempt)


def _ends_after_the_speech(attempt: Attempt) -> bool:
    return attempt.window.speech_seconds(*attempt.bounds(attempt.phrases[-1])) < FADE_SECONDS


def _is_over(window: Window, seconds: float) -> bool:
    """Whether the window has nothing but silence from here on."""
    return window.is_steady(seconds) and not window.clear_seconds(seconds + FADE_SECONDS)


async def with_overlong_words(plan: Plan, attempt: Attempt) -> Attempt:
    """Return the attempt with the words that cover too much speech. Whisper can skip a clause within one phrase."""
    if not (plan.model.alignment_probe(attempt.instruction) and Diagnosis(attempt).may_hide_a_gap):
        return attempt
    words = group_words(attempt, 0, len(attempt.token_bytes))
    starts = [start for start, _ in await time_words(plan, attempt, words) or ()]
    window, longest_seconds = attempt.window, plan.model.thresholds.longest_word_seconds
    overlong = [
        (start, end)
        for word, (start, end) in zip(words, pairwise([*starts, window.seconds]), strict=False)
        if window.clear_seconds(start, end) > longest_seconds and not any(map(str.isdigit, word.text))
    ]
    return replace(attempt, overlong_words=tuple(overlong))


async def time_words(
    plan: Plan, attempt: Attempt, words: Sequence[TokenWord], padding_samples: int = 0
) -> list[tuple[float, float]] | None:
    """Return each word's start and end, in seconds within the window. None if they cannot be aligned."""
    tokens = [token for word in words for token in word.tokens]
    times: list[tuple[float, float]] | None
    if attempt.hypothesis.times or not tokens:
        times = [attempt.hypothesis.times[token.position] for token in tokens]
    else:
        ids = [token.id for token in tokens]
        question = "token times", attempt.instruction, ids, len(attempt.window.samples), padding_samples
        times = await plan.engine.checkpoint.answer(
            attempt.clip, question, partial(_time_tokens, plan, attempt, ids, padding_samples)
        )
    if times is None:
        return None
    by_token = dict(zip(tokens, times, strict=True))
    return [(by_token[word.spoken[0]][0], by_token[word.spoken[-1]][1]) for word in words]


async def _time_tokens(
    plan: Plan, attempt: Attempt, tokens: list[int], padding_samples: int
) -> list[tuple[float, float]] | None:
    """Force the tokens once. Only their times are kept, since the attention may take hundreds of megabytes."""
    text, samples, known = tuple(tokens), len(attempt.window.samples), attempt.token_times
    if (text, samples + padding_samples) in known:
        return known[text, samples + padding_samples]
    if probe := plan.model.alignment_probe(attempt.instruction):
        attention = await plan.engine.attend(attempt.clip, probe, tokens)
        for heard in {samples, samples + padding_samples}:  # the checks with padding come first, and then those without
            known[text, heard] = await asyncio.to_thread(time_tokens, probe, attention, heard)
    else:
        known[text, samples + padding_samples] = await plan.engine.time_tokens(attempt.clip, tokens)
    return known[text, samples + padding_samples]
