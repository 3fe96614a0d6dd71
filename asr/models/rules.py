"""The token rules and the beam search that several families share."""

from dataclasses import dataclass
from functools import cached_property

import torch

from asr.kernels.masks import TokenMask
from asr.sampling.params import BeamPolicy, Candidate, Hypothesis, SamplingParams, TokenRules


@dataclass(unsafe_hash=True)
class PlainRules(TokenRules):
    """For a model with no rules, and no list of tokens to avoid. Only the user's list applies."""

    end_token: int
    text_tokens: int
    suppressed: tuple[int, ...]

    @cached_property
    def _mask(self) -> TokenMask:
        return TokenMask(torch.tensor(self.suppressed, dtype=torch.int64))

    def mask(self, generated: tuple[int, ...]) -> TokenMask:
        return self._mask


@dataclass(frozen=True)
class TransformersBeams(BeamPolicy):
    """For a model whose makers decode with the `generate` of transformers.

    A beam that ends gives up its place. The search is over when `patience` times the beam size have ended, and the
    best live beam, ranked as it stands, would beat none of them.
    """

    length_penalty: float  # the default
    repetition_penalty: float | None = None

    def select(
        self, candidates: list[Candidate], finished: list[Hypothesis], params: SamplingParams
    ) -> tuple[list[Candidate], bool]:
        end_token, length = params.rules.end_token, candidates[0].length
        endings = [each for each in candidates[: params.beam_size] if each.token == end_token]
        beams = [each for each in candidates if each.token != end_token][: params.beam_size]
        if length >= params.max_tokens:
            # A beam that is cut off competes with those that ended, so they must leave it a place.
            finished[:] = sorted(finished, key=lambda each: self.rank(each, params))[-1:]
            return candidates[:1], True
        ranks = [self.rank(each, params) for each in finished]
        ranks += [self._per_length(each.score, length, params) for each in endings]
        wanted = max(1, round(params.beam_size * params.patience))
        if beams and (len(ranks) < wanted or self._per_length(beams[0].score, length, params) > sorted(ranks)[-wanted]):
            return endings + beams, False
        return endings, True

    def rank(self, hypothesis: Hypothesis, params: SamplingParams) -> float:
        return self._per_length(hypothesis.score, len(hypothesis.tokens) + hypothesis.ended, params)

    def _per_length(self, score: float, length: int, params: SamplingParams) -> float:
        return score / length ** (self.length_penalty if params.length_penalty is None else params.length_penalty)
