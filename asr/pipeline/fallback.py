"""Decoding a window, and retrying it until its faults are gone, its remedies are used up or its budget is spent."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from asr.audio.window import SPEECH, Window, frames
from asr.contract.family import Instruction
from asr.engine.requests import Clip, Priority
from asr.pipeline.attempt import Attempt
from asr.pipeline.detection import probe_no_speech
from asr.pipeline.diagnosis import Diagnosis, Fault, Stretch, cost_beside, extra_tokens, has_skipped_words
from asr.pipeline.parts import split_around
from asr.pipeline.plan import Plan
from asr.pipeline.word_times import with_overlong_words, without_guessed_ending, without_trailing_loop

log = logging.getLogger("sayso.checks")

# A window's budget: no retry starts once its audio has been decoded this many times over.
MAX_PASSES = 8
SHORTEST_BUDGET_SECONDS = 4.0  # a shorter window has the budget of one of this length
RESUME_SEARCH_FRAMES = frames(0.3)
RETRY_BEAMS = 5
UNTRAINED_NO_SPEECH = 1e-6  # a model with no such token gives 0, and turbo never gives more than this
FORGET_CONTEXT_ABOVE = 0.5  # temperature

Retry = list[Diagnosis]  # attempts that cover the audio of the one that they may replace. Empty if there are none


@dataclass
class _Part:
    """A stretch of the window, with its best attempt so far."""

    best: Diagnosis
    used: set["Remedy"] = field(default_factory=set)
    temperatures: int = 0  # that have been tried


class WindowDecoder:
    """Holds the encoder outputs of one window, and of its parts, until `close`."""

    def __init__(self, plan: Plan, window: Window, priority: Priority) -> None:
        self.plan = plan
        self.window = window
        self.priority = priority
        self._clips: list[Clip] = []
        self._decoded_seconds = 0.0
        self.clip = self._open(window)

    async def decode(self, instruction: Instruction) -> list[Diagnosis]:
        """Return the best attempts, in order. Together they cover the window."""
        self._instruction = instruction
        waiting = [_Part(await self.first_attempt(instruction))]
        finished: list[Diagnosis] = []
        while waiting:
            part = waiting[0]
            untried = self._next_remedy(part)
            if untried is None:
                finished.append(waiting.pop(0).best)
                continue
            fault, remedy = untried
            part.used.add(remedy)
            retry = await remedy(self, part, finished)
            if not _wins(retry, part.best, fault, remedy):
                if part.best.is_contested_by(retry, fault):
                    part.best = replace(part.best, contested=fault)
                continue
            if len(retry) == 1:
                part.best = retry[0]
            else:
                waiting[:1] = map(_Part, retry)
        # What the model guessed at an inner cut, the next part has heard.
        *inner, last = finished
        return [*(replace(each, attempt=replace(each.attempt, guessed_ending="")) for each in inner), last]

    async def first_attempt(self, instruction: Instruction, **search: Any) -> Diagnosis:
        """Return the window decoded once and judged, with no retry."""
        return await self._attempt(self.window, self.clip, instruction, **search)

    def close(self) -> None:
        while self._clips:
            clip = self._clips.pop()
            # A short recording may well come again; a window of a long one will not.
            self.plan.engine.release(clip, keep=clip is self.clip and self.priority < Priority.LONG)

    def _next_remedy(self, part: _Part) -> "tuple[Fault, Remedy] | None":
        faults = part.best.faults
        if Fault.TOKEN_LIMIT in faults and self.plan.options.max_tokens is not None:  # as the user asked
            return None
        untried = [(fault, remedy) for fault in faults for remedy in REMEDIES[fault] if remedy not in part.used]
        is_spent = self._decoded_seconds >= MAX_PASSES * max(self.window.seconds, SHORTEST_BUDGET_SECONDS)
        if not untried or is_spent:
            verdict = "no speech" if part.best.is_hallucination else ", ".join(faults) or "no fault"
            log.debug("%s: final, with %s%s", part.best.attempt, verdict, "; the budget is spent" * bool(untried))
            return None
        return untried[0]

    # The remedies. Each gets the part at fault, and the finished parts before it.

    async def with_whole_padding(self, part: _Part, before: Sequence[Diagnosis]) -> Retry:
        attempt = part.best.attempt
        if not attempt.clip.sparse_padding:
            return []
        clip = self._open(attempt.window, sparse_padding=False)
        return [await self._attempt(attempt.window, clip, attempt.instruction)]

    async def without_context(self, part: _Part, before: Sequence[Diagnosis]) -> Retry:
        attempt = part.best.attempt
        if not attempt.instruction.context:
            return []
        return [await self._attempt(attempt.window, self._clip_of(attempt), replace(attempt.instruction, context=()))]

    async def resume(self, part: _Part, before: Sequence[Diagnosis]) -> Retry:
        """Keep the phrases that the model closed, and decode the rest as a window of its own."""
        attempt = part.best.attempt
        cut = attempt.window.pause_near(part.best.resume_seconds or 0, RESUME_SEARCH_FRAMES)
        if not attempt.window.lead_in_frames < cut < len(attempt.window.voice):
            return []
        if part.best.thin_phrases and attempt.window.voice[cut] >= SPEECH:  # it has lost its place, mid-sentence
            return await self._each_alone(attempt.window, [(0.0, attempt.window.seconds)])
        done, rest = attempt.window.split([cut])
        head = Diagnosis(replace(attempt.before(part.best.phrases[-1].stop), window=done, guessed_ending=""))
        [tail] = await self._in_order([rest], [*before, head])
        if head.is_echoed_by(tail):  # the model had jumped ahead, and its timestamps had not
            return await self._in_order([done, rest], before)
        return [head, tail]

    async def split_at_gaps(self, part: _Part, before: Sequence[Diagnosis]) -> Retry:
        """Decode the doubtful stretches and those between them apart."""
        window = part.best.attempt.window
        return await self._in_order(split_around(window, part.best.gaps or [(0.0, window.seconds)]), before)

    async def split_at_pauses(self, part: _Part, before: Sequence[Diagnosis]) -> Retry:
        """Decode each utterance alone. What is really repeated is still there in them, and a loop is not."""
        repeats = part.best.is_repetitive or part.best.repeats_phrase
        if repeats and not part.best.is_hallucination:
            remeasured = await asyncio.to_thread(part.best.attempt.window.remeasured)
            part.best = Diagnosis(replace(part.best.attempt, window=remeasured))
        best, window = part.best, part.best.attempt.window
        return await self._each_alone(window, [(0.0, window.seconds)] if repeats else best.gaps or best.thin_phrases)

    async def widen_search(self, part: _Part, before: Sequence[Diagnosis]) -> Retry:
        """Search with beams, unless the user has chosen how to search."""
        attempt, options = part.best.attempt, self.plan.options
        is_chosen = options.beam_size or options.temperature or self.plan.params.beam_size > 1
        if is_chosen or not self.plan.model.capabilities.searches:
            return []
        return [await self._attempt(attempt.window, self._clip_of(attempt), attempt.instruction, beam_size=RETRY_BEAMS)]

    async def raise_temperature(self, part: _Part, before: Sequence[Diagnosis]) -> Retry:
        """Sample at the next temperature, as in Whisper's fallback."""
        attempt, options = part.best.attempt, self.plan.options
        part.temperatures += 1
        temperature = round(options.temperature + part.temperatures * (options.fallback_step or 2), 6)
        if temperature > 1 or not self.plan.model.capabilities.searches:
            return []
        part.used.remove(WindowDecoder.raise_temperature)
        instruction = attempt.instruction
        if temperature > FORGET_CONTEXT_ABOVE and part.best.is_repetitive:
            instruction = replace(instruction, context=())
        seed = options.seed or 0  # so that the same recording always gives the same text
        clip = self._clip_of(attempt)
        return [await self._attempt(attempt.window, clip, instruction, temperature=temperature, seed=seed)]

    async def _attempt(self, window: Window, clip: Clip, instruction: Instruction, **search: Any) -> Diagnosis:
        is_retry = self._decoded_seconds > 0
        self._decoded_seconds += max(window.seconds, 1.0)
        hypothesis, no_speech = await self.plan.engine.generate(clip, instruction, self.plan.params, is_retry, **search)
        temperature = search.get("temperature", self.plan.options.temperature)
        attempt = Attempt(window, clip, instruction, self.plan.options, hypothesis, temperature, no_speech)
        if no_speech < UNTRAINED_NO_SPEECH and Diagnosis(attempt).has_weak_voice:
            attempt = replace(attempt, no_speech_probability=await probe_no_speech(self.plan, clip) or 0.0)
        attempt = await without_guessed_ending(self.plan, attempt)
        attempt = await without_trailing_loop(self.plan, attempt)
        return Diagnosis(await with_overlong_words(self.plan, attempt))

    async def _each_alone(self, window: Window, doubtful: Sequence[Stretch]) -> Retry:
        """Decode each utterance of the doubtful stretches, and what lies between those, with no text before it."""
        pieces = split_around(window, doubtful, at_every_pause=True)
        return await asyncio.gather(*(self._attempt(piece, self._open(piece), self._instruction) for piece in pieces))

    async def _in_order(self, pieces: Sequence[Window], before: Sequence[Diagnosis]) -> Retry:
        """Decode each piece after the text before it."""
        retry: Retry = []
        for piece in pieces:
            retry.append(await self._attempt(piece, self._open(piece), self._after([*before, *retry])))
        return retry

    def _after(self, before: Sequence[Diagnosis]) -> Instruction:
        """Return the window's instruction, with the text of these parts as the context that it ends in."""
        return self.plan.with_earlier_text(self._instruction, context_tokens(before))

    def _clip_of(self, attempt: Attempt) -> Clip:
        """Return the attempt's own clip, unless that goes on past its window."""
        return attempt.clip if len(attempt.clip.samples) == len(attempt.window.samples) else self._open(attempt.window)

    def _open(self, window: Window, sparse_padding: bool = True) -> Clip:
        self._clips.append(Clip(self.plan.model, window.samples, sparse_padding, self.priority))
        return self._clips[-1]


Remedy = Callable[[WindowDecoder, _Part, Sequence[Diagnosis]], Awaitable[Retry]]

_D = WindowDecoder
REMEDIES: dict[Fault, tuple[Remedy, ...]] = {
    Fault.REPETITION: (_D.split_at_pauses, _D.with_whole_padding, _D.without_context, _D.raise_temperature),
    Fault.MISLEADING_PROMPT: (_D.without_context,),
    Fault.EARLY_STOP: (_D.resume,),
    Fault.TOKEN_LIMIT: (_D.split_at_gaps,),
    Fault.MISSING_TEXT: (_D.split_at_gaps, _D.without_context, _D.split_at_pauses, _D.with_whole_padding),
    Fault.DOUBTFUL_FRAGMENT: (_D.with_whole_padding,),
    Fault.DOUBTFUL_WORDS: (_D.widen_search,),
    Fault.LOW_CONFIDENCE: (_D.without_context, _D.raise_temperature),
    Fault.ECHO: (_D.split_at_pauses,),
    Fault.FEW_TOKENS: (_D.split_at_pauses, _D.without_context),
}


def context_tokens(parts: Sequence[Diagnosis]) -> list[int]:
    """Return the text tokens since the last part that went wrong, whose text would lead the model astray again."""
    tokens: list[int] = []
    for part in parts:
        attempt = part.attempt
        tokens += [attempt.hypothesis.tokens[index] for phrase in part.phrases for index in attempt.indices_in(phrase)]
        if part.is_repetitive or part.is_low_confidence:
            tokens.clear()
    return tokens


def _wins(retry: Retry, best: Diagnosis, fault: Fault, remedy: Remedy) -> bool:
    loses_all_text = best.phrases and not any(part.phrases or part.is_hallucination for part in retry)
    if not retry or loses_all_text:
        return False
    cost, cost_so_far = cost_beside(retry, [best]), cost_beside([best], retry)
    # If nothing was skipped, the speaker is just slow, and the attempt that heard the most at once is the best.
    finds_no_words = fault is Fault.FEW_TOKENS and extra_tokens(retry, than=[best]) <= 0
    wins = (cost < cost_so_far and not finds_no_words) or (fault is Fault.FEW_TOKENS and has_skipped_words(retry, best))
    outcome = "wins" if wins else "finds no more words" if finds_no_words else "loses"
    name, faults = remedy.__name__.replace("_", " "), ", ".join(best.faults)
    log.debug("%s: %s; retry (%s) %s, %.1f to %.1f", best.attempt, faults, name, outcome, cost, cost_so_far)
    return wins
