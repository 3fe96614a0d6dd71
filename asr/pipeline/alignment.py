"""When each token is spoken."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.engine.requests import EncodeRequest, ScoreRequest
from asr.pipeline.attempt import Attempt
from asr.pipeline.diagnosis import Diagnosis
from asr.pipeline.task import Task
from asr.pipeline.window import CLEAR_VOICE, FRAME_SECONDS, MAYBE_SPEECH, Window, frames
from asr.pipeline.words import TokenWord, group_words

SMOOTHING_ROWS = 7
PADDING_SAMPLES = SAMPLE_RATE // 2
EDGE_SECONDS = 0.07
OVERRUN_SECONDS = 0.5
BREATH = 0.02  # its power, to the loudest speech
UNSURE_LOGPROB = -0.7
WORDS_BEFORE_LOOP = 4  # that must be of an ordinary length. Repeats of a longer phrase show as a gap
WORD_PAUSE_SECONDS = 0.55  # a word that is stretched over a longer pause is pulled back to the speech
SHORTEST_WORD_FRAMES = frames(0.1)
FADE_SECONDS = 0.25  # for which voice activity outlasts a word, with the error of alignment


async def without_guessed_ending(task: Task, attempt: Attempt) -> Attempt:
    """Return the attempt less the words that align with the padding, where Whisper finishes a broken-off sentence."""
    if not attempt.phrases or attempt.options.no_speech_threshold is None:
        return attempt
    if attempt.hypothesis.times:
        return _without_word_for_a_breath(attempt)
    if not (_may_run_on(attempt) and task.model.alignment_probe(attempt.instruction)):
        return attempt
    words = group_words(attempt, 0, attempt.loop_index or len(attempt.token_bytes))
    times = await time_words(task, attempt, words, PADDING_SAMPLES) or []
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


async def without_trailing_loop(task: Task, attempt: Attempt) -> Attempt:
    """Return the attempt less a loop that began after the audio's last word."""
    if attempt.loop_index is None or attempt.options.no_speech_threshold is None:
        return attempt
    if not task.model.alignment_probe(attempt.instruction):
        return attempt
    words = group_words(attempt, 0, len(attempt.token_bytes))
    words = words[: 1 + sum(word.tokens[0].position < attempt.loop_index for word in words)]  # one word comes again
    starts = [start for start, _ in await time_words(task, attempt, words, PADDING_SAMPLES) or ()]
    heard = sum(not attempt.window.is_steady(start) for start in starts)
    if not 0 < heard < len(starts):
        return attempt
    # A word that lasts long may stand for real repeats. Voice activity cannot tell, since it gets used to them.
    last_starts = [*starts[:heard][-WORDS_BEFORE_LOOP:], attempt.window.seconds]
    longest_seconds = max(end - start for start, end in pairwise(last_starts))
    is_stretched = longest_seconds > task.model.thresholds.longest_word_seconds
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


async def with_overlong_words(task: Task, attempt: Attempt) -> Attempt:
    """Return the attempt with the words that cover too much speech. Whisper can skip a clause within one phrase."""
    if not (task.model.alignment_probe(attempt.instruction) and Diagnosis(attempt).may_hide_a_gap):
        return attempt
    words = group_words(attempt, 0, len(attempt.token_bytes))
    starts = [start for start, _ in await time_words(task, attempt, words) or ()]
    window, longest_seconds = attempt.window, task.model.thresholds.longest_word_seconds
    overlong = [
        (start, end)
        for word, (start, end) in zip(words, pairwise([*starts, window.seconds]), strict=False)
        if window.clear_seconds(start, end) > longest_seconds and not any(map(str.isdigit, word.text))
    ]
    return replace(attempt, overlong_words=tuple(overlong))


async def time_words(
    task: Task, attempt: Attempt, words: Sequence[TokenWord], padding_samples: int = 0
) -> list[tuple[float, float]] | None:
    """Return each word's start and end, in seconds within the window. None if they cannot be aligned."""
    tokens = [token for word in words for token in word.tokens]
    times: list[tuple[float, float]] | None
    if attempt.hypothesis.times or not tokens:
        times = [attempt.hypothesis.times[token.position] for token in tokens]
    else:
        ids = [token.id for token in tokens]
        question = "token times", attempt.instruction, ids, len(attempt.window.samples), padding_samples
        times = await task.checkpoint.answer(
            attempt.clip, question, partial(_time_tokens, task, attempt, ids, padding_samples)
        )
    if times is None:
        return None
    by_token = dict(zip(tokens, times, strict=True))
    return [(by_token[word.spoken[0]][0], by_token[word.spoken[-1]][1]) for word in words]


async def _time_tokens(
    task: Task, attempt: Attempt, tokens: list[int], padding_samples: int
) -> list[tuple[float, float]] | None:
    if probe := task.model.alignment_probe(attempt.instruction):
        scores = await task.ask(ScoreRequest(attempt.clip, probe.before + tokens + probe.after, heads=probe.heads))
        rows = max(1, (len(attempt.window.samples) + padding_samples) // probe.row_samples)
        # Each position looks at the audio of the token that it predicts, so the first is the last of `before`.
        positions = slice(len(probe.before) - 1, len(probe.before) + len(tokens))
        first_rows = await asyncio.to_thread(follow_attention, scores.attention[:, :, :rows], positions)
        starts = (first_rows * probe.row_samples / SAMPLE_RATE).tolist()
        return list(pairwise(starts))
    return await task.ask(EncodeRequest(attempt.clip, partial(task.model.time_tokens, tokens=tokens)))


def within_speech(window: Window, times: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return the words' times without the long pauses that alignment has put inside them."""
    kept = [_without_long_pauses(window, start, end) for start, end in times]
    for index, ((start, end), (next_start, next_end)) in enumerate(pairwise(list(kept))):
        if next_start - end >= WORD_PAUSE_SECONDS and window.is_steady(start, end + FRAME_SECONDS):
            middle = (next_start + next_end) / 2  # it was put into the silence, so it belongs with the next word
            kept[index : index + 2] = (next_start, middle), (middle, next_end)
    return kept


def _without_long_pauses(window: Window, start: float, end: float) -> tuple[float, float]:
    """Return a word's times within one stretch of speech. Alignment gives every moment to some token, pauses too."""
    is_first = start == 0
    if is_first and window.start:  # the pause began before the window did
        start, _ = window.speech_within(start, end)
    inside = window.part(frames(start), frames(end))
    below = CLEAR_VOICE if inside.clear_seconds() else MAYBE_SPEECH
    pauses = [frame for pause in inside.pauses(frames(WORD_PAUSE_SECONDS), below) for frame in pause]
    stretches = [(first, stop) for first, stop in list(pairwise([0, *pauses, len(inside.voice)]))[::2] if first < stop]
    if not (pauses and stretches):
        return start, end
    # A token's attention begins where the word before ends, so a pause is far more often before its word than after.
    speech_resumes = window.speech_seconds(end, end + SHORTEST_WORD_FRAMES * FRAME_SECONDS) > 0
    if stretches[-1][1] <= frames(FADE_SECONDS) and speech_resumes:  # all that lies before the pause is the word before
        return end - SHORTEST_WORD_FRAMES * FRAME_SECONDS, end
    if is_first and speech_resumes and window.clear_seconds(start + stretches[-1][0] * FRAME_SECONDS, end):
        stretches = stretches[-1:]  # what came earlier may be music
    first, stop = max(stretches, key=lambda stretch: (min(stretch[1] - stretch[0], SHORTEST_WORD_FRAMES), stretch))
    return start + max(0, first - 2) * FRAME_SECONDS, min(end, start + (stop + 1) * FRAME_SECONDS)


def follow_attention(scores: Tensor, positions: slice) -> np.ndarray:
    """[heads, tokens, rows] -> the row at which the attention of each of `positions` begins."""
    total = np.zeros(scores[0, positions].shape, np.float32)
    # In NumPy, since torch would wake its threads for each small step, and take cores from the engine.
    for head in scores.numpy():  # one at a time: there may be hundreds
        weights = np.exp(head - head.max(1, keepdims=True))
        weights /= weights.sum(1, keepdims=True)
        spread = weights.std(0, dtype=np.float64).clip(min=1e-30).astype(np.float32)
        total += _running_median((weights[positions] - weights.mean(0)) / spread)
    return dtw(-total.astype(np.float64) / len(scores))


def _running_median(weights: np.ndarray) -> np.ndarray:
    half = SMOOTHING_ROWS // 2
    if weights.shape[1] <= half:
        return weights
    padded = np.pad(weights, ((0, 0), (half, half)), mode="reflect")
    shifted = [padded[:, shift : shift + weights.shape[1]] for shift in range(SMOOTHING_ROWS)]
    # Bubble the largest to the end until the middle one is in place. `median` takes ten times as long.
    for done in range(half + 1):
        for index in range(SMOOTHING_ROWS - 1 - done):
            left, right = shifted[index : index + 2]
            shifted[index : index + 2] = np.minimum(left, right), np.maximum(left, right)
    return shifted[half]


def dtw(costs: np.ndarray) -> np.ndarray:
    """Dynamic time warping of [tokens, rows]: each token's first row on the cheapest path from corner to corner."""
    tokens, rows = costs.shape
    totals = np.full((tokens + 1, rows + 1), np.inf)
    totals[0, 0] = 0
    for token, cost in enumerate(costs):
        # A path enters the token's line at some row, and then runs along it: a running minimum finds the best entry.
        entries, along = np.minimum(totals[token, :-1], totals[token, 1:]) + cost, np.cumsum(cost)
        totals[token + 1, 1:] = along + np.minimum.accumulate(entries - along)

    first_rows = np.zeros(tokens, dtype=np.int64)
    token, row = tokens, rows
    while token:
        first_rows[token - 1] = row - 1
        _, token, row = min(
            (totals[step], *step) for step in ((token - 1, row - 1), (token - 1, row), (token, row - 1))
        )
    return first_rows
