"""One decoding of one window, and the checks on it."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from asr.contract.family import Instruction, Phrase
from asr.core.options import Options
from asr.engine.requests import Clip
from asr.pipeline.window import MAYBE_SPEECH, Window, frames
from asr.sampling.loops import loop_start
from asr.sampling.plan import Hypothesis

TIMESTAMP_SLACK_SECONDS = 0.3
EDGE_SECONDS = 0.07
OVERRUN_SECONDS = 0.5
GAP_SECONDS = 0.9  # this much speech between phrases means that words are missing
ANNOUNCED_GAP_SECONDS = 0.35  # less will do when the model itself says that more follows
SLOWEST_TOKENS_PER_SECOND = 1.6  # about half of an ordinary pace
THIN_TOKENS_PER_SECOND = 2.4  # slow enough to look into, though a slow speaker is no fault
UNEXPLAINED_SECONDS = 1.5  # this much more speech than a phrase's tokens can fill means the same
CLEAR_SHARE = 0.5  # most of the voice activity in speech is clear; in music little is
SHORTEST_WORD_SECONDS = 0.15
DOUBTFUL_LOGPROB = -0.8


@dataclass(frozen=True)
class Attempt:
    window: Window
    clip: Clip
    instruction: Instruction
    options: Options
    hypothesis: Hypothesis
    temperature: float
    no_speech_probability: float

    @cached_property
    def spellings(self) -> list[bytes]:
        return self.clip.model.spell_all(self.hypothesis.tokens)

    @cached_property
    def text_indices(self) -> list[int]:
        return [index for index, spelling in enumerate(self.spellings) if spelling]

    @property
    def text_tokens(self) -> tuple[int, ...]:
        return tuple(self.hypothesis.tokens[index] for index in self.text_indices)

    @cached_property
    def loop_index(self) -> int | None:
        """Where the tokens begin to repeat themselves, if the decoder never got out of it."""
        if self.hypothesis.ended or self.options.compression_ratio_threshold is None:
            return None
        start = loop_start(self.text_tokens)
        return None if start is None else self.text_indices[start]

    @cached_property
    def phrases(self) -> list[Phrase]:
        """Those with text, and speech under them. A loop counts once."""
        phrases = self.clip.model.phrases(self.hypothesis.tokens[: self.loop_index])
        with_text = (phrase for phrase in phrases if any(self.spellings[phrase.first : phrase.stop]))
        return [phrase for phrase in with_text if self._has_speech(*self.bounds(phrase))]

    def bounds(self, phrase: Phrase) -> tuple[float, float]:
        seconds = self.window.seconds
        return min(phrase.start or 0.0, seconds), seconds if phrase.end is None else min(phrase.end, seconds)

    @property
    def text_bytes(self) -> int:
        return sum(len(spelling) for phrase in self.phrases for spelling in self.spellings[phrase.first : phrase.stop])

    @property
    def mean_logprob(self) -> float:
        return self.hypothesis.score / (len(self.hypothesis.tokens) + 1)

    @cached_property
    def compression_ratio(self) -> float:
        text = b"".join(self.spellings).strip()
        return len(text) / len(zlib.compress(text))

    @property
    def repetitive(self) -> bool:
        """A loop, or someone who really does repeat themselves: the text alone cannot tell which."""
        threshold = self.options.compression_ratio_threshold
        return threshold is not None and (self.loop_index is not None or self.compression_ratio > threshold)

    @property
    def echoes(self) -> bool:
        """Whether a phrase comes twice running. If it was really repeated, the model has probably lost count."""
        texts = [b"".join(self.spellings[phrase.first : phrase.stop]) for phrase in self.phrases]
        return any(text == following for text, following in pairwise(texts))

    @property
    def unsure(self) -> bool:
        return self.options.logprob_threshold is not None and self.mean_logprob < self.options.logprob_threshold

    @property
    def ran_out(self) -> bool:
        return not self.hypothesis.ended and self.loop_index is None

    @property
    def invented(self) -> bool:
        """Whether nobody spoke. The weaker the voice activity, the less doubt it takes from the model."""
        threshold = self.options.no_speech_threshold
        if threshold is None:
            return False
        if not self.options.vad:
            return self.no_speech_probability > threshold and (self.unsure or not self.window.samples.any())
        clear_seconds = self.window.clear_seconds()
        doubts = self.mean_logprob < DOUBTFUL_LOGPROB or self.repetitive
        if clear_seconds < SHORTEST_WORD_SECONDS:
            return doubts or self.no_speech_probability > threshold
        if clear_seconds < CLEAR_SHARE * self.window.speech_seconds():
            return doubts and self.no_speech_probability > threshold / 2
        return False

    @property
    def may_run_on(self) -> bool:
        """Whether the text may go on past the audio: speech is cut off, or the model's own clock runs over."""
        if not self.phrases or self.options.no_speech_threshold is None:
            return False
        seconds, end = self.window.seconds, self.phrases[-1].end
        return self.window.speech_seconds(seconds - EDGE_SECONDS) > 0 or (end or 0) > seconds + OVERRUN_SECONDS

    def before(self, stop: int) -> "Attempt":
        """The attempt as if the model had ended at this token."""
        tokens, logprobs = self.hypothesis.tokens[:stop], self.hypothesis.logprobs[:stop]
        return replace(self, hypothesis=Hypothesis(tokens, logprobs, sum(logprobs), ended=True))

    def resume_at(self) -> float | None:
        """Where the model stopped, if it closed a phrase there and speech goes on."""
        if not self.phrases or (end := self.phrases[-1].end) is None or self.repetitive or not self.options.vad:
            return None
        says_more = self.phrases[-1].stop < len(self.hypothesis.tokens)
        return end if self.window.clear_seconds(end) >= (ANNOUNCED_GAP_SECONDS if says_more else GAP_SECONDS) else None

    def until(self, head: Window) -> "Attempt":
        """The attempt as a complete one, for the part of its window that it covers."""
        return replace(self.before(self.phrases[-1].stop), window=head)

    def gaps(self) -> list[tuple[float, float]]:
        """The stretches of speech that have no text over them, or far too little."""
        if not self.options.vad:
            return []
        gaps, covered = [], 0.0
        for phrase in self.phrases:
            start, end = self.bounds(phrase)
            if self.window.clear_seconds(covered, start) >= GAP_SECONDS:
                gaps.append((covered, start))
            longest_seconds = (phrase.stop - phrase.first) / SLOWEST_TOKENS_PER_SECOND
            if self.window.clear_seconds(start, end) >= longest_seconds + UNEXPLAINED_SECONDS:
                gaps.append((start, end))
            covered = end
        if self.window.clear_seconds(covered) >= GAP_SECONDS:
            gaps.append((covered, self.window.seconds))
        return gaps

    def thin_phrases(self) -> list[tuple[float, float]]:
        """Phrases that span a pause and have few tokens for their speech. What is said twice may be written once."""
        thin = []
        for phrase in self.phrases if self.options.vad else ():
            start, end = self.window.speech_within(*self.bounds(phrase))
            spoken = self.window.part(frames(start), frames(end))
            tokens = sum(map(bool, self.spellings[phrase.first : phrase.stop]))
            if tokens < THIN_TOKENS_PER_SECOND * spoken.clear_seconds() and spoken.pauses():
                thin.append((start, end))
        return thin

    def _has_speech(self, start: float, end: float) -> bool:
        slack = TIMESTAMP_SLACK_SECONDS
        return self.window.speech_seconds(start - slack, end + slack, MAYBE_SPEECH) > 0
