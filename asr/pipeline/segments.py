"""An accepted attempt as final segments, on the recording's clock."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from asr.core.results import Notice, Segment, Word
from asr.pipeline.alignment import time_tokens
from asr.pipeline.attempt import Attempt
from asr.pipeline.task import Task
from asr.pipeline.window import CLEAR_VOICE, FRAME_SECONDS, MAYBE_SPEECH, Window, frames
from asr.pipeline.words import Spelt, convert_script, is_unspaced, spell_words

SEGMENT_PAUSE_FRAMES = frames(0.35)  # ends a segment, when the model gives no times
PUNCTUATION_PULL_SECONDS = 1.0  # how far such an end may move to fall on punctuation
LONGEST_CUE_SECONDS = 7.0
WORD_PAUSE_SECONDS = 0.55  # a word that is stretched over a longer pause is pulled back to the speech


class Draft(NamedTuple):
    """A segment in the making. Times are seconds within the window."""

    words: list[Spelt]
    tokens: range
    start: float
    end: float


async def finish(task: Task, attempt: Attempt, speaker: str | None) -> list[Segment]:
    drafts = list(_drafts(task, attempt))
    if not drafts:
        return []
    window, times = attempt.window, None
    # Windows are joined by a space, except in scripts that use none.
    opening = drafts[0].words[0].text.lstrip()
    drafts[0].words[0].text = opening if is_unspaced(opening) else f" {opening}"

    span = window.start, window.start + window.seconds
    if task.options.word_timestamps:
        indices = [index for index in attempt.text_indices if any(index in draft.tokens for draft in drafts)]
        if (times := await time_tokens(task, attempt, indices)) is None:
            task.warnings.append(Notice("no_word_times", "the words could not be aligned with the audio", *span))
    can = task.model.abilities
    if not (can.timestamps or can.word_times) and any(each.end - each.start > LONGEST_CUE_SECONDS for each in drafts):
        message = "this speech has no pause and the model gives no times, so subtitle cues within it are estimates"
        task.warnings.append(Notice("estimated_times", message, *span))
    return [_segment(attempt, draft, times, speaker) for draft in drafts]


def _drafts(task: Task, attempt: Attempt) -> Iterator[Draft]:
    for phrase in attempt.phrases:
        words = spell_words(attempt.spellings, phrase.first, phrase.stop)
        for word in words:
            word.text = task.model.tidy(word.text)
        if not (words := [word for word in words if word.text.strip()]):
            continue
        if not attempt.instruction.translate and (script := task.scripts.get(attempt.instruction.language or "")):
            convert_script(words, script)
        draft = Draft(words, range(phrase.first, phrase.stop), *attempt.window.speech_within(*attempt.bounds(phrase)))
        yield from _split_at_pauses(draft, attempt.window) if phrase.start is None else [draft]


def _split_at_pauses(draft: Draft, window: Window) -> Iterator[Draft]:
    """Share the words out among the stretches of speech, by their length and their punctuation."""
    lengths = list(accumulate(len(word.text.encode()) for word in draft.words))
    spoken_by = [length / lengths[-1] * window.speech_seconds() for length in lengths]  # at each word's end
    first_word, start = 0, draft.start
    for pause in window.pauses(SEGMENT_PAUSE_FRAMES):
        pause_start, pause_end = (frame * FRAME_SECONDS for frame in pause)
        spoken = window.speech_seconds(0, pause_start)
        misfits = {
            index + 1: abs(spoken_by[index] - spoken) - PUNCTUATION_PULL_SECONDS * (not word.text[-1].isalnum())
            for index, word in enumerate(draft.words)
        }
        stop_word = min(misfits, key=misfits.__getitem__)
        if start < pause_start and pause_end < draft.end and first_word < stop_word < len(draft.words):
            stop_token = draft.words[stop_word].tokens[0]
            yield Draft(
                draft.words[first_word:stop_word],
                range(draft.words[first_word].tokens[0], stop_token),
                start,
                pause_start,
            )
            first_word, start = stop_word, pause_end
    yield Draft(draft.words[first_word:], range(draft.words[first_word].tokens[0], draft.tokens.stop), start, draft.end)


def _segment(
    attempt: Attempt, draft: Draft, times: dict[int, tuple[float, float]] | None, speaker: str | None
) -> Segment:
    window, logprobs = attempt.window, attempt.hypothesis.logprobs

    def on_clock(seconds: float) -> float:
        return round(window.start + min(seconds, math.floor(window.seconds * 1000) / 1000), 3)

    words = []
    for word in draft.words if times else ():
        assert times
        start, end = _without_long_pauses(window, times[word.spoken[0]][0], times[word.spoken[-1]][1])
        probability = fmean(math.exp(logprobs[index]) for index in word.spoken)
        words.append(
            Word(word=word.text, start=on_clock(start), end=on_clock(end), probability=probability, speaker=speaker)
        )
    return Segment(
        start=words[0].start if words else on_clock(draft.start),
        end=words[-1].end if words else on_clock(draft.end),
        text="".join(word.text for word in draft.words),
        language=attempt.instruction.language,
        speaker=speaker,
        words=tuple(words),
        tokens=attempt.hypothesis.tokens[draft.tokens.start : draft.tokens.stop],
        token_logprobs=tuple(
            (attempt.spellings[each], logprobs[each]) for each in draft.tokens if attempt.spellings[each]
        ),
        confidence=math.exp(fmean(logprobs[index] for word in draft.words for index in word.tokens)),
        temperature=attempt.temperature,
        avg_logprob=attempt.mean_logprob,
        compression_ratio=attempt.compression_ratio,
        no_speech_prob=attempt.no_speech_probability,
    )


def _without_long_pauses(window: Window, start: float, end: float) -> tuple[float, float]:
    """Alignment gives every moment to some token, pauses too. The word keeps its longest stretch of speech."""
    if start == 0 and window.start:  # the pause began before the window did
        start, _ = window.speech_within(start, end)
    inside = window.part(frames(start), frames(end))
    below = CLEAR_VOICE if inside.clear_seconds() else MAYBE_SPEECH
    pauses = [frame for pause in inside.pauses(frames(WORD_PAUSE_SECONDS), below) for frame in pause]
    stretches = list(pairwise([0, *pauses, len(inside.voice)]))[::2]
    first, stop = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
    if not pauses or first == stop:
        return start, end
    return start + max(0, first - 2) * FRAME_SECONDS, min(end, start + (stop + 1) * FRAME_SECONDS)
