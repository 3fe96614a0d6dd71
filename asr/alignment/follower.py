"""Following the text through a recording, a window at a time.

A window is transcribed, its words are found in the text, and those of the text are forced. A decoder can often skip
the first two steps, which take longest: it reads the text's next words, and its probabilities show whether they fit.
"""

import asyncio
import logging
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from asr.alignment.matching import Matcher
from asr.alignment.script import Script, split_words
from asr.alignment.steps import steps_to_force
from asr.audio.window import MAYBE_SPEECH, Window
from asr.contract.ctc import CtcFamily
from asr.engine.requests import Clip
from asr.pipeline.fallback import WindowDecoder
from asr.pipeline.plan import Plan
from asr.timing import Timing, attention, ctc, force
from asr.timing.refine import refine

log = logging.getLogger("sayso.checks")

# Reading ahead.
USUAL_LETTERS_PER_SECOND = 14.0  # of speech
SLOWEST_LETTERS_PER_SECOND = 9.0
SPARE_SHARES = (1.15, 2.5)  # of the expected letters, that are read at the first and at the second try
SPARE_LETTERS = 20
LAST_WORDS = 2  # of those read. A window that seems to end among them may hold more
UNSPOKEN_LOGPROB = -3.5  # a token that is said is mostly likelier than this, and one that is not is less likely
LEAST_END_LOGPROB = -1.5
MOST_SHORTFALL = 14.0  # below `UNSPOKEN_LOGPROB`, over any run of words. A rare name stays within it
# Judging forced words.
SURE_PROBABILITY = 0.03
UNHEARD_PROBABILITY = 0.01
PASSAGE_LETTERS = 24  # a run of unlikely words this long is other speech, not a name that the model does not know
FASTEST_LETTERS_PER_SECOND = 30.0
MOST_GUESSED_WORDS = 100  # since the last sure one, that the next window may take back


class Placement(NamedTuple):
    """A word of the text, on the recording's clock."""

    word: int
    start: float
    end: float
    probability: float
    is_sure: bool  # the model knew it, and did not merely leave room for it


class Follower:
    """Takes the windows in order. `placements` are in the order of speaking, which need not be that of the text."""

    def __init__(self, plan: Plan, script: Script) -> None:
        self.plan = plan
        self.script = script
        self.placements: list[Placement] = []
        self._matcher = Matcher(script)
        self._cursor = 0  # the word that should come next
        self._sure_cursor = 0  # the word after the last sure one
        self._letters_per_second = USUAL_LETTERS_PER_SECOND

    async def follow(self, decoder: WindowDecoder, language: str | None) -> None:
        plan, clip, window = self.plan, decoder.clip, decoder.window
        if isinstance(clip.model, CtcFamily):
            await self._match(
                clip, window, language, ctc.read_greedily(clip.model, await plan.engine.encoder_output(clip))
            )
        elif not await self._read_ahead(clip, window, language):
            log.debug("%.1f-%.1f s: the text's next words do not fit, so it is transcribed", window.start, window.end)
            for part in await decoder.decode(plan.instruction(language)):
                text = "".join(part.attempt.text(phrase.first, phrase.stop) for phrase in part.phrases)
                await self._match(part.attempt.clip, part.attempt.window, language, text)

    async def _read_ahead(self, clip: Clip, window: Window, language: str | None) -> bool:
        """Place the text's next words, if they are clearly all that is said in the window."""
        speech_seconds = window.speech_seconds(threshold=MAYBE_SPEECH)
        for spare_share in SPARE_SHARES:
            letter_count = spare_share * self._letters_per_second * speech_seconds + SPARE_LETTERS
            words = self.script.words_from(self._cursor, letter_count)
            reading = await attention.read(self.plan.engine, clip, window, language, self._texts(words))
            if reading is None:
                return False
            count, fits = _spoken_count(reading)
            may_go_on = count > len(words) - LAST_WORDS and words.stop < len(self.script.words)
            if not may_go_on:
                break
        if not (reading and fits):
            return False
        timings = await asyncio.to_thread(reading.timings, count)
        if self._hides_speech(window, words[:count], timings):
            return False
        self._letters_per_second = (self._letters_per_second + self._length(words[:count]) / max(speech_seconds, 1)) / 2
        timed = dict(zip(words, timings, strict=False))
        recognised = {word for word, timing in timed.items() if timing.probability >= SURE_PROBABILITY}
        await asyncio.to_thread(self._add, window, timed, recognised)
        return True

    def _hides_speech(self, window: Window, words: range, timings: Sequence[Timing]) -> bool:
        """Whether a word has more speech up to the next one than it can take to say."""
        longest_seconds = self.plan.model.thresholds.longest_word_seconds
        edges = [0.0, *(timing.start for timing in timings[1:]), window.seconds]
        return any(
            window.clear_seconds(*span) > max(longest_seconds, self._length([word]) / SLOWEST_LETTERS_PER_SECOND)
            for word, span in zip(words, pairwise(edges), strict=True)
        )

    async def _match(self, clip: Clip, window: Window, language: str | None, text: str) -> None:
        """Place the words of the text that correspond to a transcript of the window."""
        heard = [word for word in split_words(f" {text.strip()}") if word.letters]
        expected = range(self._sure_cursor, self._cursor + 1)
        anchors = await asyncio.to_thread(self._matcher.anchors, heard, expected)
        steps = steps_to_force(self.script, self._cursor, heard, anchors)
        if all(isinstance(step, str) for step in steps):
            return
        texts = [step if isinstance(step, str) else self.script.words[step].text for step in steps]
        timings = await force(self.plan.engine, clip, window, language, texts) or []
        timed = {step: timing for step, timing in zip(steps, timings, strict=False) if isinstance(step, int)}
        await asyncio.to_thread(self._add, window, timed, {anchor.word for anchor in anchors})

    def _add(self, window: Window, timed: Mapping[int, Timing], recognised: Container[int]) -> None:
        """Place the forced words that were heard, and move on past all of them."""
        if not (words := list(timed)):
            return
        refined = refine(window, self._texts(words), np.array([timing[:2] for timing in timed.values()]))
        times = dict(zip(words, (window.start + refined).tolist(), strict=True))
        # Words that were only guessed at the end of the window before may have been found now.
        while self.placements and not self.placements[-1].is_sure and self.placements[-1].word >= words[0]:
            self.placements.pop()
        for is_recognised, group in groupby(words, recognised.__contains__):
            run = {word: timed[word] for word in group}
            # A decoder finds some words of any sentence likely, so only a whole run's probability tells.
            probability = geometric_mean(timing.probability + 1e-30 for timing in run.values())
            is_sure = is_recognised or probability >= SURE_PROBABILITY
            if is_sure or probability >= UNHEARD_PROBABILITY or self._may_be_misheard(run):
                self.placements += [
                    Placement(word, times[word][0], times[word][1], run[word].probability, is_sure) for word in run
                ]
            self._cursor = list(run)[-1] + 1
            self._sure_cursor = self._cursor if is_sure else self._sure_cursor
        self._sure_cursor = min(max(self._sure_cursor, self._cursor - MOST_GUESSED_WORDS), self._cursor)

    def _may_be_misheard(self, run: Mapping[int, Timing]) -> bool:
        """Whether unlikely words are few, as a name is, and have the time to be said in."""
        letter_count, seconds = self._length(run), sum(timing.end - timing.start for timing in run.values())
        return letter_count < PASSAGE_LETTERS and letter_count <= FASTEST_LETTERS_PER_SECOND * seconds

    def _texts(self, words: Iterable[int]) -> list[str]:
        return [self.script.words[word].text for word in words]

    def _length(self, words: Iterable[int]) -> int:
        return sum(len(self.script.words[word].letters) for word in words)


def _spoken_count(reading: attention.Reading) -> tuple[int, bool]:
    """Return how many of the words most likely lie in the window, and whether they are clearly what is said there."""
    totals = np.cumsum([0, *((own - UNSPOKEN_LOGPROB).sum() for own in reading.word_logprobs())])
    end_logprobs = reading.end_logprobs()
    count = int((totals[1:] + end_logprobs).argmax()) + 1
    shortfall = (np.maximum.accumulate(totals) - totals)[: count + 1].max()
    return count, totals[count] > 0 and shortfall <= MOST_SHORTFALL and end_logprobs[count - 1] >= LEAST_END_LOGPROB
