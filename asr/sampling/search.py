"""One request's search. Each step extends its live hypotheses, and says which old one each new one came from."""

from collections.abc import Sequence

import torch
from torch import Tensor

from asr.sampling.params import Candidate, Hypothesis, SamplingParams
from asr.sampling.transfers import Picks, TopTokens

LOOP_CHECK_TOKENS = 8  # how often to look for a loop

LOOP_REPEATS = 4
LOOP_TOKENS = 40  # a short phrase must come round more often, since people do say "no, no, no, no"


class Search:
    """Greedy, unless a subclass chooses otherwise."""

    top_tokens = 1  # how many of each row's likeliest tokens `choose` needs

    def __init__(self, params: SamplingParams) -> None:
        assert params.beam_policy
        self.params = params
        self.beam_policy = params.beam_policy
        self.live = [params.opening]
        self.finished: list[Hypothesis] = []
        self.parents = [0]

    @staticmethod
    def start(params: SamplingParams) -> "Search":
        if params.temperature:
            return SampledSearch(params)
        return BeamSearch(params) if params.beam_size > 1 else Search(params)

    def choose(self, top: TopTokens) -> tuple[list[Candidate], bool]:
        """Return the extensions to keep, and whether the search is over. `top` has a row for each live hypothesis."""
        logprob, token = top[0][0]
        return [self._candidate(0, token, logprob)], False

    def advance(self, top: TopTokens) -> None:
        kept, over = self.choose(top)
        old, self.live, self.parents = self.live, [], []
        for score, parent, token, logprob, _, match in kept:
            tokens, earlier = old[parent].tokens, old[parent].logprobs
            if token == self.params.rules.end_token:
                self.finished.append(Hypothesis(tokens, earlier, score, ended=True, match=match))
            else:
                self.live.append(Hypothesis((*tokens, token), (*earlier, logprob), score, match=match))
                self.parents.append(parent)
        if over or not self.live or self._hit_token_limit() or self._is_looping():
            self.finished += self.live[: max(0, self.params.width - len(self.finished))]
            self.live, self.parents = [], []

    def best(self) -> Hypothesis:
        return max(self.finished, key=lambda hypothesis: self.beam_policy.rank(hypothesis, self.params))

    def _candidate(self, parent: int, token: int, logprob: float) -> Candidate:
        hypothesis = self.live[parent]
        return Candidate(hypothesis.score + logprob, parent, token, logprob, len(hypothesis.tokens) + 1)

    def _hit_token_limit(self) -> bool:
        return len(self.live[0].tokens) >= self.params.max_tokens

    def _is_looping(self) -> bool:
        if not self.params.stop_loops or len(self.live[0].tokens) % LOOP_CHECK_TOKENS:
            return False
        text_tokens = self.params.rules.text_tokens
        return all(loop_start([token for token in each.tokens if token < text_tokens]) for each in self.live)


class BeamSearch(Search):
    def __init__(self, params: SamplingParams) -> None:
        super().__init__(params)
        self.top_tokens = params.beam_size + 1  # enough to fill every beam from one row, even if its best is the end

    def choose(self, top: TopTokens) -> tuple[list[Candidate], bool]:
        candidates = [
            self._candidate(parent, token, logprob)
            for parent, row in enumerate(top)
            for logprob, token in row[: self.top_tokens]
            if logprob > -torch.inf
        ]
        candidates.sort(key=lambda candidate: -candidate.score)
        return self.beam_policy.select(candidates, self.finished, self.params)


class SampledSearch(Search):
    """`best_of` independent draws. The generator is the request's own, so other requests cannot change them."""

    def __init__(self, params: SamplingParams) -> None:
        super().__init__(params)
        self.generator = torch.Generator()
        self.generator.manual_seed(self.generator.seed() if params.seed is None else params.seed)

    def draw(self, logprobs: Tensor) -> Picks:
        """Draw what `choose` takes in place of the likeliest tokens. `logprobs` is [live, vocabulary]."""
        shape = len(logprobs), 1 if self.live[0].tokens else self.params.best_of
        # Drawn on the host, so that a seed means the same on every device.
        draws = 1 - torch.rand(shape, generator=self.generator, dtype=torch.float64)  # above 0, up to 1
        cumulative = filtered_weights(logprobs, self.params).cumsum(1, dtype=torch.float64)
        tokens = _inverse_cdf(cumulative, draws.to(logprobs.device, non_blocking=True))
        return Picks(logprobs.gather(1, tokens), tokens)

    def choose(self, top: TopTokens) -> tuple[list[Candidate], bool]:
        drawn = [(parent, token, logprob) for parent, row in enumerate(top) for logprob, token in row]
        return [self._candidate(*each) for each in drawn], False


def _inverse_cdf(cumulative: Tensor, shares: Tensor | float) -> Tensor:
    """Return where each row of running sums first reaches these shares of its total."""
    # A row of NaN reaches nothing, and on a GPU an index past the end would end every request.
    return torch.searchsorted(cumulative, shares * cumulative[:, -1:]).clamp_(max=cumulative.shape[1] - 1)


def filtered_weights(logprobs: Tensor, params: SamplingParams) -> Tensor:
    """Return each token's chance relative to the likeliest one's, after temperature, min-p, top-k and top-p."""
    weights = ((logprobs - logprobs.amax(1, keepdim=True)) / max(params.temperature, 1e-6)).exp()
    if params.min_p:
        weights.masked_fill_(weights < params.min_p, 0)
    if 0 < params.top_k < weights.shape[1]:
        weights.masked_fill_(weights < weights.topk(params.top_k).values[:, -1:], 0)
    if params.top_p < 1:
        ordered = weights.sort(descending=True).values
        weights.masked_fill_(weights < ordered.gather(1, _inverse_cdf(ordered.cumsum(1), params.top_p)), 0)
    return weights


def loop_start(tokens: Sequence[int]) -> int | None:
    """Return the index at which a loop's second round begins, or None unless the tokens end in a loop."""
    count = len(tokens)
    for period in range(1, count // LOOP_REPEATS + 1):
        start = count - 1
        while start >= period and tokens[start] == tokens[start - period]:
            start -= 1
        if count - 1 - start + period >= max(LOOP_TOKENS, LOOP_REPEATS * period):
            return start + 1
    return None
