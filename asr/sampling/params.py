"""How one request decodes: the user's settings, and the rules and beam policy of the model's family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from asr.kernels.masks import TokenMask
from asr.sampling.hotwords import Hotwords, Match

MAX_TRIALS = 3  # of hotwords, that run beside a search at once


class Hypothesis(NamedTuple):
    """Generated tokens with their log-probabilities. The end token counts in `score` alone."""

    tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    score: float = 0.0
    ended: bool = False
    times: tuple[tuple[float, float], ...] = ()  # each token's start and end in seconds, from a model that gives them
    match: Match = Match()


class Candidate(NamedTuple):
    """A way to extend the live hypothesis `parent`."""

    score: float
    parent: int
    token: int
    logprob: float
    length: int  # tokens generated, with this one
    match: Match = Match()


class TokenRules(ABC):
    """Which tokens may come next. Every back end applies the masks that these rules give."""

    end_token: int
    text_tokens: int  # ids below this are text

    @abstractmethod
    def mask(self, generated: tuple[int, ...]) -> TokenMask:
        """Return the mask for the token that follows these."""


class BeamPolicy(ABC):
    """When a beam ends, and how beams rank."""

    # If set, this is the default repetition penalty, which then acts on the beams' log-probabilities and not logits.
    repetition_penalty: float | None = None

    @abstractmethod
    def select(
        self, candidates: list[Candidate], finished: list[Hypothesis], params: "SamplingParams"
    ) -> tuple[list[Candidate], bool]:
        """Return the candidates to keep, from a list sorted best first, and whether the search is over.

        A kept candidate with the end token joins `finished`, from which the policy may also remove hypotheses.
        """

    @abstractmethod
    def rank(self, hypothesis: Hypothesis, params: "SamplingParams") -> float:
        """Return a finished hypothesis's final score. The highest wins."""


@dataclass(frozen=True, kw_only=True)
class SamplingParams:
    rules: TokenRules
    beam_policy: BeamPolicy | None
    max_tokens: int
    stop_loops: bool = False
    temperature: float = 0.0
    best_of: int = 1
    seed: int | None = None
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    beam_size: int = 1
    patience: float = 1.0
    length_penalty: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    hotword_bias: Hotwords | None = None
    # A decoder takes these tokens as generated, and reads them in one step.
    opening: Hypothesis = Hypothesis()  # noqa: RUF009

    @property
    def width(self) -> int:
        """The beams, or the draws."""
        return self.best_of if self.temperature else self.beam_size

    @property
    def max_sequences(self) -> int:
        """The most sequences that are live at once."""
        return self.width + (MAX_TRIALS if self.hotword_bias else 0)

    @property
    def penalises_logprobs(self) -> bool:
        return self._beams_repetition_penalty is not None

    @property
    def repetition_factor(self) -> float:
        """The repetition penalty in force."""
        return self.repetition_penalty or self._beams_repetition_penalty or 1.0

    @property
    def _beams_repetition_penalty(self) -> float | None:
        has_beams = self.beam_size > 1 and not self.temperature
        return self.beam_policy.repetition_penalty if self.beam_policy and has_beams else None

    @property
    def penalised(self) -> bool:
        return self.repetition_factor != 1 or self.presence_penalty != 0 or self.frequency_penalty != 0
