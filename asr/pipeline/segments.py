"""A window's final attempts as segments, on the recording's clock."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from statistics import fmean

from asr.contract.family import Phrase
from asr.core.results import Notice, Segment, Word
from asr.pipeline.alignment import time_words
from asr.pipeline.attempt import Attempt
from asr.pipeline.diagnosis import Diagnosis
from asr.pipeline.task import Task
from asr.pipeline.window import CLEAR_VOICE, FRAME_SECONDS, MAYBE_SPEECH, Window, frames
from asr.pipeline.words import TokenWord, convert_script, group_words, is_unspaced

SEGMENT_PAUSE_FRAMES = frames(0.35)  # ends a segment, when the model gives no times
PUNCTUATION_PULL_SECONDS = 1.0  # how far such an end may move to fall on punctuation
LONGEST_CUE_SECONDS = 7.0
WORD_PAUSE_SECONDS = 0.55  # a word that is stretched over a longer pause is pulled back to the speech
SHORTEST_WORD_FRAMES = frames(0.1)
FADE_FRAMES = frames(0.25)  # for which voice activity outlasts a word, with the error of alignment


@dataclass(frozen=True)
class Draft:
    """A segment whose words may still change at a seam. Its times are on the recording's clock."""

    attempt: Attempt
    phrase: Phrase
    words: list[TokenWord]
    start: float
    end: float


async def draft_segments(task: Task, part: Diagnosis) -> list[Draft]:
    window = part.attempt.window
    drafts = [draft for phrase in part.phrases for draft in _drafts_of(task, part.attempt, phrase)]
    if not drafts:
        return []
    # Windows are joined by a space, except in scripts that use none.
    opening = drafts[0].words[0].text.lstrip()
    drafts[0].words[0].text = opening if is_unspaced(opening) else f" {opening}"

    if task.options.word_timestamps and not await _align(task, part.attempt, drafts):
        message = "the words could not be aligned with the audio"
        task.warnings.append(Notice("no_word_times", message, window.start, window.end))
    has_times = task.model.capabilities.timestamps or task.model.capabilities.word_times
    if not has_times and any(draft.end - draft.start > LONGEST_CUE_SECONDS for draft in drafts):
        message = "this speech has no pause and the model gives no times, so subtitle cues within it are estimates"
        task.warnings.append(Notice("estimated_times", message, window.start, window.end))
    return drafts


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
        )
        for word in draft.words
        if word.times
    ]
    tokens = [token for word in draft.words for token in word.tokens]
    ids, indices = attempt.hypothesis.tokens, attempt.indices_in(phrase)
    opening, closing = ids[phrase.first : indices[0]], ids[indices[-1] + 1 : phrase.stop]  # the timestamps
    return Segment(
        start=words[0].start if words else on_clock(draft.start),
        end=words[-1].end if words else on_clock(draft.end),
        text="".join(word.text for word in draft.words),
        language=attempt.instruction.language,
        speaker=speaker,
        words=tuple(words),
        tokens=(*opening, *(token.id for token in tokens), *closing),
        token_logprobs=tuple((token.utf8, token.logprob) for token in tokens),
        confidence=math.exp(fmean(token.logprob for token in tokens)),
        temperature=attempt.temperature,
        avg_logprob=attempt.mean_logprob,
        compression_ratio=attempt.compression_ratio,
        no_speech_prob=attempt.no_speech_probability,
    )


def _drafts_of(task: Task, attempt: Attempt, phrase: Phrase) -> list[Draft]:
    words = group_words(attempt, phrase.first, phrase.stop)
    for word in words:
        word.text = task.model.postprocess_text(word.text)
    words = [word for word in words if word.text.strip()]
    if not words:
        return []
    words[-1].text = words[-1].text.rstrip()
    script = task.scripts.get(attempt.instruction.language or "")
    if script and not attempt.instruction.translate:
        convert_script(words, script)
    window = attempt.window
    start, end = window.speech_within(*attempt.bounds(phrase))
    draft = Draft(attempt, phrase, words, window.start + start, window.start + end)
    return list(_split_at_pauses(draft, window)) if phrase.start is None else [draft]


def _split_at_pauses(draft: Draft, window: Window) -> Iterator[Draft]:
    """Share the words out among the stretches of speech, by their length and their punctuation."""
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


async def _align(task: Task, attempt: Attempt, drafts: list[Draft]) -> bool:
    """Give the drafts' words their times. False if they cannot be aligned."""
    words = [word for draft in drafts for word in draft.words]
    times = await time_words(task, attempt, words)
    if times is None:
        return False
    window = attempt.window
    times = [_without_long_pauses(window, start, end) for start, end in times]
    for index, ((start, end), (next_start, next_end)) in enumerate(pairwise(list(times))):
        if next_start - end >= WORD_PAUSE_SECONDS and window.is_steady(start, end + FRAME_SECONDS):
            middle = (next_start + next_end) / 2  # it was put into the silence, so it belongs with the next word
            times[index : index + 2] = (next_start, middle), (middle, next_end)
    for word, (start, end) in zip(words, times, strict=True):
        word.times = window.start + start, window.start + end
    return True


def _without_long_pauses(window: Window, start: float, end: float) -> tuple[float, float]:
    """Return a word's times within one stretch of speech. Alignment gives every moment to some token, pauses too."""
    if start == 0 and window.start:  # the pause began before the window did
        start, _ = window.speech_within(start, end)
    inside = window.part(frames(start), frames(end))
    below = CLEAR_VOICE if inside.clear_seconds() else MAYBE_SPEECH
    pauses = [frame for pause in inside.pauses(frames(WORD_PAUSE_SECONDS), below) for frame in pause]
    stretches = [(first, stop) for first, stop in list(pairwise([0, *pauses, len(inside.voice)]))[::2] if first < stop]
    if not (pauses and stretches):
        return start, end
    # A token's attention begins where the word before ends, so a pause is far more often before its word than after.
    speech_resumes = window.speech_seconds(end, end + SHORTEST_WORD_FRAMES * FRAME_SECONDS) > 0
    if stretches[-1][1] <= FADE_FRAMES and speech_resumes:  # all that lies before the pause is the word before
        return end - SHORTEST_WORD_FRAMES * FRAME_SECONDS, end
    first, stop = max(stretches, key=lambda stretch: (min(stretch[1] - stretch[0], SHORTEST_WORD_FRAMES), stretch))
    return start + max(0, first - 2) * FRAME_SECONDS, min(end, start + (stop + 1) * FRAME_SECONDS)
