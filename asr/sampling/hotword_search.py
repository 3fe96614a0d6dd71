"""A decoder's search with hotwords.

Boosting a phrase's first token would spoil every word that only begins like it, since a greedy search cannot go back.
So the search goes on as usual, and beside it run a few trials: hypotheses that took a less likely token to spell a
phrase. A trial that finishes its phrase competes with the others, with the phrase's bonus. Any other is dropped.
"""

import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from asr.sampling.hotwords import Hotwords, Match
from asr.sampling.params import MAX_TRIALS, Candidate, Hypothesis, SamplingParams
from asr.sampling.search import SampledSearch, Search
from asr.sampling.transfers import Picks, TopTokens

OFFERED_TOKENS = 4
# How far behind a trial may be. Each is a row in the batch, and where the model is sure, few come to anything.
HEAD_START = 0.15  # of the full bonus
HEAD_START_PER_DOUBT = 3.0  # and of the surprise of the model's own token
FEWEST_JUDGED_TOKENS = 4  # or a text that begins with an unknown name would seem doubtful as a whole


def offer_tokens(hotwords: Hotwords, match: Match, logprobs: Tensor) -> Picks:
    """Return the likeliest tokens that spell towards a phrase, for each row of `logprobs` [rows, vocabulary]."""
    tokens = hotwords.next_tokens(match).to(logprobs.device, non_blocking=True)
    values, places = logprobs.gather(1, tokens.expand(len(logprobs), -1)).topk(min(OFFERED_TOKENS, len(tokens)))
    return Picks(values, tokens.take(places))


class HotwordSearch(Search):
    """Scores hold what whole phrases have earned, until `best`. The tokens' log-probabilities never do.

    An unfinished phrase counts only among trials: in a long list most words begin like one, and would sway the beams.
    """

    def __init__(self, params: SamplingParams) -> None:
        super().__init__(params)
        assert params.hotword_bias
        self.hotwords = params.hotword_bias
        self.has_beams = params.beam_size > 1 and not params.temperature
        self.top_tokens = params.beam_size + 1 if self.has_beams else 1
        self.offered: TopTokens = []  # for each live hypothesis, what `offer` found
        match = functools.reduce(self.hotwords.follow, params.opening.tokens, Match())  # a phrase may have begun there
        self.live = [params.opening._replace(score=params.opening.score + match.earned, match=match)]

    @staticmethod
    def start(params: SamplingParams) -> "Search":
        return SampledHotwordSearch(params) if params.temperature else HotwordSearch(params)

    def offer(self, logprobs: Tensor) -> list[Picks]:
        rows = zip(self.live, logprobs.split(1), strict=True)
        return [offer_tokens(self.hotwords, hypothesis.match, row) for hypothesis, row in rows]

    def choose(self, top: TopTokens) -> tuple[list[Candidate], bool]:
        candidates = sorted(self._candidates(top), key=lambda candidate: -candidate.score)
        settled = [each for each in candidates if not each.match.is_trial]
        rivals: list[Candidate | Hypothesis] = [*settled, *self.finished]
        best_score = max((each.score for each in rivals), default=-torch.inf)
        kept = self._select(settled, best_score)
        return kept + self._promising([each for each in candidates if each.match.is_trial], kept, best_score), False

    def best(self) -> Hypothesis:
        whole = [each for each in self.finished if not each.match.is_trial] or self.finished
        if self.params.width > 1:
            rank = functools.partial(self.beam_policy.rank, params=self.params)
            whole = [max(whole, key=rank), max(whole, key=lambda hypothesis: rank(_without_bonus(hypothesis)))]
        # They differ by a phrase, which is not to win by its many tokens.
        return _without_bonus(max(whole, key=lambda hypothesis: hypothesis.score))

    def _candidates(self, top: TopTokens) -> Iterator[Candidate]:
        hotwords, end_token = self.hotwords, self.params.rules.end_token
        leader = self.live[0]
        doubt = -sum(leader.logprobs) / max(len(leader.logprobs), FEWEST_JUDGED_TOKENS)
        for parent, (hypothesis, row, offered) in enumerate(zip(self.live, top, self.offered, strict=True)):
            match = hypothesis.match
            own = row if self.params.temperature else row[: 1 if match.is_trial else self.top_tokens]
            for logprob, token in own:
                after = hotwords.finish(match, doubt) if token == end_token else hotwords.follow(match, token, doubt)
                if logprob > -torch.inf and not after.is_failed_trial:
                    yield self._with_bonus(parent, token, logprob, after)
            taken = {token for _, token in own if match.is_trial}  # any other may lose its place, and go on as a trial
            for logprob, token in offered:
                if token not in taken and logprob > row[0][0] - hotwords.full_bonus:
                    yield self._with_bonus(parent, token, logprob, hotwords.try_token(match, token, doubt))

    def _with_bonus(self, parent: int, token: int, logprob: float, match: Match) -> Candidate:
        hypothesis = self.live[parent]
        score = hypothesis.score + logprob + match.earned - hypothesis.match.earned
        return Candidate(score, parent, token, logprob, len(hypothesis.tokens) + 1, match)

    def _select(self, settled: list[Candidate], best_score: float) -> list[Candidate]:
        """Return those that go on. A trial that has finished its phrase must take the place of another."""
        places = sum(not self.live[each.parent].match.is_trial for each in settled)
        if self.has_beams and settled:
            kept, over = self.beam_policy.select(settled, self.finished, self.params)
            if not over:
                return kept
            # Only trials go on, for a phrase at the very end.
            self.has_beams, self.top_tokens = False, 1
            return [each for each in kept if each.token == self.params.rules.end_token] or kept[:1]
        return settled[:places] or [each for each in settled[:1] if each.score >= best_score]

    def _promising(self, trials: Sequence[Candidate], kept: Sequence[Candidate], best_score: float) -> list[Candidate]:
        """Return the best trials. Of those that have spelled the same, in whichever case, one will do."""
        doubt = -kept[0].logprob if kept else self.hotwords.full_bonus
        head_start = HEAD_START * self.hotwords.full_bonus + HEAD_START_PER_DOUBT * doubt
        promising, spelled = [], {(), *(each.match.prefixes for each in kept)}
        for each in sorted(trials, key=lambda trial: -trial.score - trial.match.unearned):
            nats_behind = best_score - each.score - each.match.unearned
            if each.match.prefixes not in spelled and self.hotwords.may_catch_up(each.match, nats_behind, head_start):
                spelled.add(each.match.prefixes)
                promising.append(each)
        return promising[:MAX_TRIALS]


class SampledHotwordSearch(HotwordSearch, SampledSearch):
    """Draws take the place of the likeliest tokens."""

    def draw(self, logprobs: Tensor) -> Picks:
        """Trials, which come last, take their likeliest token. Their draws would change all later ones."""
        settled = sum(not hypothesis.match.is_trial for hypothesis in self.live)
        drawn = super().draw(logprobs[:settled])
        if settled == len(logprobs):
            return drawn
        return Picks(*map(torch.cat, zip(drawn, logprobs[settled:].topk(1), strict=True)))


def _without_bonus(hypothesis: Hypothesis) -> Hypothesis:
    return hypothesis._replace(score=hypothesis.score - hypothesis.match.earned, match=Match())
