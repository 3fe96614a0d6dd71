"""One request's search. Each step extends its live hypotheses, and says which old one each new one came from."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from asr.sampling.loops import loop_start
from asr.sampling.plan import Candidate, Hypothesis, Plan
from asr.sampling.transfers import Picks, TopTokens

LOOP_CHECK_TOKENS = 8  # how often to look for a loop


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
    def choose(self, top: TopTokens) -> tuple[list[Candidate], bool]:
        """The extensions to keep, and whether the search is over. `top` has a row for each live hypothesis."""

    def advance(self, top: TopTokens) -> None:
        kept, over = self.choose(top)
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
    def choose(self, top: TopTokens) -> tuple[list[Candidate], bool]:
        logprob, token = top[0][0]
        return [self._candidate(0, token, logprob)], False


class BeamSearch(Search):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.top_tokens = plan.beam_size + 1  # enough to fill every beam from one row, even if its best is the end

    def choose(self, top: TopTokens) -> tuple[list[Candidate], bool]:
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

    def draw(self, logprobs: Tensor) -> Picks:
        """What `choose` takes in place of the likeliest tokens. `logprobs` is [live, vocabulary]."""
        shape = len(self.live), 1 if self.live[0].tokens else self.plan.best_of
        # Drawn on the host, so that a seed means the same on every device.
        draws = 1 - torch.rand(shape, generator=self.generator, dtype=torch.float64)  # above 0, up to 1
        cumulative = filtered_weights(logprobs, self.plan).cumsum(1, dtype=torch.float64)
        tokens = _reaching(cumulative, draws.to(logprobs.device, non_blocking=True))
        return Picks(logprobs.gather(1, tokens), tokens)

    def choose(self, top: TopTokens) -> tuple[list[Candidate], bool]:
        drawn = [(parent, token, logprob) for parent, row in enumerate(top) for logprob, token in row]
        return [self._candidate(*each) for each in drawn], False


def _reaching(cumulative: Tensor, shares: Tensor | float) -> Tensor:
    """Where each row of running sums first reaches these shares of its total."""
    # A row of NaN reaches nothing, and on a GPU an index past the end would end every request.
    return torch.searchsorted(cumulative, shares * cumulative[:, -1:]).clamp_(max=cumulative.shape[1] - 1)


def filtered_weights(logprobs: Tensor, plan: Plan) -> Tensor:
    """Each token's chance relative to the likeliest one's, after temperature, min-p, top-k and top-p."""
    weights = ((logprobs - logprobs.amax(1, keepdim=True)) / max(plan.temperature, 1e-6)).exp()
    if plan.min_p:
        weights.masked_fill_(weights < plan.min_p, 0)
    if 0 < plan.top_k < weights.shape[1]:
        weights.masked_fill_(weights < weights.topk(plan.top_k).values[:, -1:], 0)
    if plan.top_p < 1:
        ordered = weights.sort(descending=True).values
        weights.masked_fill_(weights < ordered.gather(1, _reaching(ordered.cumsum(1), plan.top_p)), 0)
    return weights
