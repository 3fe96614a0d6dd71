"""Decoding a window until it passes its checks."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, takewhile

from asr.contract.family import Instruction
from asr.core.results import Notice
from asr.engine.requests import Clip, Generate, Priority
from asr.pipeline.alignment import without_guessed_ending
from asr.pipeline.attempt import Attempt
from asr.pipeline.task import Task
from asr.pipeline.window import Window, frames

MAX_SPLITS = 3  # times that a window is split and split again
SHORTEST_PART_FRAMES = frames(1.2)
CUT_SEARCH_FRAMES = frames(0.6)  # how far from the edge of a gap to look for a pause
RESUME_SEARCH_FRAMES = frames(0.3)
RESUME_AFTER = 0.25  # of the window: a model that stops sooner is in trouble, and its timestamp is not trusted
RECOVERED_BYTES = 8  # parts must bring this much more text than the whole, or the gap held no words
FORGET_CONTEXT_ABOVE = 0.5  # temperature


class WindowDecoder:
    """Holds the encoder outputs of one window, and of its parts, until `close`."""

    def __init__(self, task: Task, window: Window, priority: Priority) -> None:
        self.task = task
        self.window = window
        self.priority = priority
        self._clips: list[Clip] = []
        self._attempts = 0
        self.clip = self._open(window)

    def close(self) -> None:
        while self._clips:
            clip = self._clips.pop()
            # A short recording may well come again; a window of a long one will not.
            self.task.engine.release(clip, keep=clip is self.clip and self.priority < Priority.LONG)

    async def decode(self, instruction: Instruction) -> list[Attempt]:
        """The accepted attempts, in order: one for the window, or one for each of its parts that has speech."""
        return await self._decode(self.window, self.clip, instruction, MAX_SPLITS)

    async def _decode(self, window: Window, clip: Clip, instruction: Instruction, splits: int) -> list[Attempt]:
        attempt = await self._attempt(window, clip, instruction)
        if attempt.invented:
            return []
        if attempt.repetitive and clip.approximate:
            attempt = await self._attempt(window, self._open(window, approximate=False), instruction)
        capped = attempt.ran_out and self.task.options.max_tokens is not None  # as the user asked
        if capped or (stop := attempt.resume_at()) is None or stop < window.seconds * RESUME_AFTER:
            return await self._mend(attempt, 0 if capped else splits)
        done, rest = window.split([window.pause_near(stop, RESUME_SEARCH_FRAMES)])
        head = self._mend(attempt.until(done), splits)
        tail = self._decode(rest, self._open(rest), instruction, splits)
        return [attempt for part in await asyncio.gather(head, tail) for attempt in part]

    async def _mend(self, attempt: Attempt, splits: int) -> list[Attempt]:
        if splits and (parts := await self._decode_in_parts(attempt, splits)) is not None:
            return parts
        window, instruction = attempt.window, attempt.instruction
        if instruction.context and (attempt.repetitive or attempt.gaps()):  # the model may be following the context
            plain = await self._attempt(window, self._clip_for(attempt), replace(instruction, context=()))
            attempt = plain if not (plain.repetitive or plain.gaps()) else attempt
        return [await self._fall_back(attempt)]

    async def _decode_in_parts(self, whole: Attempt, splits: int) -> list[Attempt] | None:
        """Parts share no audio, so no word can come twice. And what is really repeated is still there in them."""
        broken = whole.repetitive or whole.ran_out
        doubtful = [(0.0, whole.window.seconds)] if broken or whole.echoes else whole.gaps() or whole.thin_phrases()
        if not doubtful or not (cuts := _cuts(whole.window, doubtful)):
            return None
        parts = [part for part in whole.window.split(cuts) if part.speech_seconds()]
        decoded = await asyncio.gather(
            *(self._decode(part, self._open(part), whole.instruction, splits - 1) for part in parts)
        )
        attempts = [attempt for part in decoded for attempt in part]
        recovered = sum(attempt.text_bytes for attempt in attempts) - whole.text_bytes
        return attempts if broken or recovered >= RECOVERED_BYTES else None

    async def _fall_back(self, first: Attempt) -> Attempt:
        """Whisper's temperature fallback. If no attempt passes, the likeliest one that does not loop is kept."""
        attempts = [first]
        for temperature in self._temperatures():
            if not (attempts[-1].repetitive or attempts[-1].unsure):
                break
            instruction = (
                first.instruction if temperature <= FORGET_CONTEXT_ABOVE else replace(first.instruction, context=())
            )
            attempts.append(await self._attempt(first.window, self._clip_for(attempts[-1]), instruction, temperature))
        return max(attempts, key=lambda attempt: (not attempt.repetitive, attempt.mean_logprob))

    def _temperatures(self) -> Iterator[float]:
        start, step = self.task.options.temperature, self.task.options.fallback_step
        return (
            takewhile(lambda each: each <= 1, (round(start + index * step, 6) for index in count(1)))
            if step
            else iter(())
        )

    async def _attempt(
        self, window: Window, clip: Clip, instruction: Instruction, temperature: float | None = None
    ) -> Attempt:
        self._attempts += 1
        prompt = self.task.model.prompt(instruction, clip.rows)
        room = self.task.model.decoder.max_positions - len(prompt.tokens)
        plan = self.task.plan_for(min(prompt.max_new_tokens, room), temperature)
        hypothesis, no_speech = await self.task.ask(Generate(clip, prompt, plan, is_retry=self._attempts > 1))
        attempt = Attempt(window, clip, instruction, self.task.options, hypothesis, plan.temperature, no_speech)
        return await without_guessed_ending(self.task, attempt)

    def _clip_for(self, attempt: Attempt) -> Clip:
        """The attempt's own clip, unless that goes on past its window."""
        return attempt.clip if len(attempt.clip.samples) == len(attempt.window.samples) else self._open(attempt.window)

    def _open(self, window: Window, approximate: bool = True) -> Clip:
        self._clips.append(Clip(self.task.model, window.samples, approximate, self.priority))
        return self._clips[-1]


def _cuts(window: Window, doubtful: list[tuple[float, float]]) -> list[int]:
    """Frames to cut at: around the doubtful stretches and at each pause in them, or else near the middle."""
    length = len(window.voice)
    pauses = [(first + stop) // 2 for first, stop in window.pauses()]
    cuts = [0]
    for first, stop in (map(frames, stretch) for stretch in doubtful):
        for frame in (first, *(pause for pause in pauses if first < pause < stop), stop):
            if cuts[-1] + SHORTEST_PART_FRAMES <= frame <= length - SHORTEST_PART_FRAMES:
                cuts.append(window.best_cut(frame - CUT_SEARCH_FRAMES, frame + CUT_SEARCH_FRAMES))
    if len(cuts) == 1 and length >= 3 * SHORTEST_PART_FRAMES:
        cuts.append(window.best_cut(length // 3, 2 * length // 3))
    return cuts[1:]


def unmended(attempt: Attempt, asked: Instruction) -> Iterator[Notice]:
    """What is still wrong with an accepted attempt."""
    start, end = attempt.window.start, attempt.window.start + attempt.window.seconds
    if attempt.repetitive:
        yield Notice("repetition", "the text repeats itself, and may not be what was said", start, end)
    elif attempt.ran_out:
        yield Notice("token_limit", "the token limit was reached, so words may be missing", start, end)
    elif attempt.unsure:
        yield Notice("low_confidence", "the model is unsure of this text", start, end)
    else:
        for gap in attempt.gaps():
            first, last = attempt.window.speech_within(*gap)
            yield Notice("missing_text", "there seems to be speech here that has no text", start + first, start + last)
    if attempt.instruction.context != asked.context:
        yield Notice("hint_unused", "the prompt led the model astray here, and was left out", start, end)
