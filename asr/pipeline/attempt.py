"""One decoding of one window: its tokens, its phrases and its scores."""

import re
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from asr.audio.window import Window
from asr.contract.family import Instruction, Phrase
from asr.core.options import Options
from asr.engine.requests import Clip
from asr.pipeline.pace import english_tokens
from asr.pipeline.phrases import timed_phrases
from asr.sampling.params import Hypothesis
from asr.sampling.search import loop_start

_SPOKEN = re.compile(rb"[\w\x80-\xff]")


@dataclass(frozen=True)
class Attempt:
    window: Window
    clip: Clip
    instruction: Instruction
    options: Options
    hypothesis: Hypothesis
    temperature: float
    no_speech_probability: float
    guessed_ending: str = ""  # the words that went on past the audio, and were cut off
    overlong_words: tuple[tuple[float, float], ...] = ()  # their seconds within the window, if it has been aligned
    # By the tokens and the samples that they were timed within. Every copy of the attempt shares it.
    token_times: dict[tuple[tuple[int, ...], int], list[tuple[float, float]] | None] = field(
        default_factory=dict, compare=False, repr=False
    )

    @cached_property
    def token_bytes(self) -> list[bytes]:
        return self.clip.model.all_token_bytes(self.hypothesis.tokens)

    @cached_property
    def language(self) -> str | None:
        """The language that the model was told, or else the one that it named."""
        return self.instruction.language or self.clip.model.written_language(self.hypothesis.tokens)

    @cached_property
    def text_indices(self) -> list[int]:
        return [index for index, piece in enumerate(self.token_bytes) if piece]

    @cached_property
    def loop_index(self) -> int | None:
        """Where the tokens begin to repeat themselves, if the decoder never got out of it."""
        if self.hypothesis.ended or self.options.compression_ratio_threshold is None:
            return None
        start = loop_start([self.hypothesis.tokens[index] for index in self.text_indices])
        return None if start is None else self.text_indices[start]

    @cached_property
    def phrases(self) -> list[Phrase]:
        """Those that have a word in them. A loop counts once."""
        if self.hypothesis.times:
            phrases = timed_phrases(self.token_bytes[: self.loop_index], self.hypothesis.times)
        else:
            phrases = self.clip.model.phrases(self.hypothesis.tokens[: self.loop_index])
        return [phrase for phrase in phrases if any(map(str.isalnum, self.text(phrase.first, phrase.stop)))]

    @property
    def mean_logprob(self) -> float:
        return self.hypothesis.score / (len(self.hypothesis.tokens) + 1)

    @cached_property
    def compression_ratio(self) -> float:
        text = b"".join(self.token_bytes).strip()
        return len(text) / len(zlib.compress(text))

    def text(self, first: int = 0, stop: int | None = None) -> str:
        return b"".join(self.token_bytes[first:stop]).decode(errors="ignore")

    def indices_in(self, phrase: Phrase) -> list[int]:
        """Return the indices of the phrase's text tokens."""
        return [index for index in range(phrase.first, phrase.stop) if self.token_bytes[index]]

    def mean_logprob_of(self, phrase: Phrase) -> float:
        return fmean(self.hypothesis.logprobs[index] for index in self.indices_in(phrase))

    def paced_tokens(self, phrase: Phrase, punctuation: bool = True) -> float:
        """Return how many tokens of English take as long to say as the phrase."""
        pieces = [self.token_bytes[index] for index in self.indices_in(phrase)]
        count = len(pieces) if punctuation else sum(_SPOKEN.search(piece) is not None for piece in pieces)
        if (self.instruction.to_language or self.language) == "en":
            return count * self.clip.model.thresholds.english_token_share
        return min(count, english_tokens(self.text(phrase.first, phrase.stop)))

    def bounds(self, phrase: Phrase) -> tuple[float, float]:
        """Return the phrase's start and end, in seconds within the window."""
        seconds = self.window.seconds
        start = min(phrase.start or 0.0, seconds)
        return start, seconds if phrase.end is None else max(start, min(phrase.end, seconds))

    def before(self, stop: int) -> "Attempt":
        """Return the attempt as if the model had ended at this token."""
        tokens, logprobs = self.hypothesis.tokens[:stop], self.hypothesis.logprobs[:stop]
        return replace(self, hypothesis=Hypothesis(tokens, logprobs, sum(logprobs), True, self.hypothesis.times[:stop]))

    def __str__(self) -> str:
        scores = f"logprob {self.mean_logprob:.2f}, no speech {self.no_speech_probability:.2f}"
        return f"{self.window.start:.1f}-{self.window.end:.1f} s ({scores})"
