"""One request's search. Each step extends its live hypotheses, and says which old one each new one came from."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from asr.sampling.loops import loop_start
from asr.sampling.plan import Candidate, Hypothesis, Plan

LOOP_CHECK_TOKENS = 8  # how often to look for a loop

TopTokens = list[list[tuple[float, int]]]  # for each live hypothesis: (log-probability, token), best first


class Search(ABC):
    top_tokens = 1  # how many of each row's likeliest tokens `choose` needs

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.live = [Hypothesis()]
        self.finished: list[Hypothesis] = []
        self.parents = [0]

    @staticmethod
    def start(plan: Plan) -> "Search":
        if plan.temperature:
            return SampledSearch(plan)
        return BeamSearch(plan) if plan.beam_size > 1 else GreedySearch(plan)

    @abstractmethod
    def choose(self, logprobs: Tensor, top: TopTokens) -> tuple[list[Candidate], bool]:
        """The extensions to keep, and whether the search is over. `logprobs` is [live, vocabulary]."""

    def advance(self, logprobs: Tensor, top: TopTokens) -> None:
        kept, over = self.choose(logprobs, top)
        old, self.live, self.parents = self.live, [], []
        for score, parent, token, logprob, _ in kept:
            tokens, earlier = old[parent].tokens, old[parent].logprobs
            if token == self.plan.rules.end_token:
                self.finished.append(Hypothesis(tokens, earlier, score, ended=True))
            else:
                self.live.append(Hypothesis((*tokens, token), (*earlier, logprob), score))
                self.parents.append(parent)
        if over or not self.live or len(self.live[0].tokens) >= self.plan.max_tokens or self._looping():
            self.finished += self.live[: max(0, self.plan.width - len(self.finished))]
            self.live, self.parents = [], []

    def best(self) -> Hypothesis:
        return max(self.finished, key=lambda hypothesis: self.plan.beam_policy.rank(hypothesis, self.plan))

    def _candidate(self, parent: int, token: int, logprob: float) -> Candidate:
        hypothesis = self.live[parent]
        return Candidate(hypothesis.score + logprob, parent, token, logprob, len(hypothesis.tokens) + 1)

    def _looping(self) -> bool:
        if not self.plan.stop_loops or len(self.live[0].tokens) % LOOP_CHECK_TOKENS:
            return False
        text_tokens = self.plan.rules.text_tokens
        return all(loop_start([token for token in each.tokens if token < text_tokens]) for each in self.live)


class GreedySearch(Search):
    def choose(self, logprobs: Tensor, top: TopTokens) -> tuple[list[Candidate], bool]:
        logprob, token = top[0][0]
        return [self._candidate(0, token, logprob)], False


class BeamSearch(Search):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.top_tokens = plan.beam_size + 1  # enough to fill every beam from one row, even if its best is the end

    def choose(self, logprobs: Tensor, top: TopTokens) -> tuple[list[Candidate], bool]:
        candidates = [
            self._candidate(parent, token, logprob)
            for parent, row in enumerate(top)
            for logprob, token in row[: self.top_tokens]
            if logprob > -torch.inf
        ]
        candidates.sort(key=lambda candidate: -candidate.score)
        return self.plan.beam_policy.select(candidates, self.finished, self.plan)


class SampledSearch(Search):
    """`best_of` independent draws. The generator is the request's own, so other requests cannot change them."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.generator = torch.Generator()
        self.generator.manual_seed(self.generator.seed() if plan.seed is None else plan.seed)

    def choose(self, logprobs: Tensor, top: TopTokens) -> tuple[list[Candidate], bool]:
        parents = list(range(len(self.live))) if self.live[0].tokens else [0] * self.plan.best_of
        cumulative = filtered_weights(logprobs, self.plan).cumsum(1, dtype=torch.float64)[parents]
        draws = 1 - torch.rand(len(parents), 1, generator=self.generator, dtype=torch.float64)  # above 0, up to 1
        tokens = torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0]
        drawn = zip(parents, tokens.tolist(), logprobs[parents, tokens].tolist(), strict=True)
        return [self._candidate(*each) for each in drawn], False


def filtered_weights(logprobs: Tensor, plan: Plan) -> Tensor:
    """Each token's chance relative to the likeliest one's, after temperature, min-p, top-k and top-p."""
    weights = ((logprobs - logprobs.amax(1, keepdim=True)) / max(plan.temperature, 1e-6)).exp()
    if plan.min_p:
        weights[weights < plan.min_p] = 0
    if 0 < plan.top_k < weights.shape[1]:
        weights[weights < weights.topk(plan.top_k).values[:, -1:]] = 0
    if plan.top_p < 1:
        ordered = weights.sort(descending=True).values
        cumulative = ordered.cumsum(1)
        last_kept = torch.searchsorted(cumulative, plan.top_p * cumulative[:, -1:])
        weights[weights < ordered.gather(1, last_kept)] = 0
    return weights
