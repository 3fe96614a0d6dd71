"""A transducer's search with hotwords: the greedy walk, and trials beside it, as in `hotword_search`.

Walks pass the same rows with different numbers of tokens. So a trial that has finished its phrase goes on beside the
others until two of them have come to the same token at the same row, and only then are they compared.
"""

from collections.abc import Iterator, Sequence

from asr.sampling.hotwords import Hotwords
from asr.sampling.params import MAX_TRIALS
from asr.sampling.transducer import Choice, GreedyTransducerSearch
from asr.sampling.transfers import TopTokens

HEAD_START = 0.6  # of the full bonus: how far behind a trial may be. Beside the encoder, trials cost little
MAX_SETTLED_WALKS = 3
MEETING_ROWS = 1  # walks this close are at the same place

Walk = GreedyTransducerSearch


class HotwordWalks:
    def __init__(self, first: Walk, hotwords: Hotwords) -> None:
        self.hotwords = hotwords
        self.settled = [first]  # best first
        self.trials: list[Walk] = []

    def due(self) -> list[Walk]:
        """Return the walks for the next step, or none at the end. One that is ahead waits, unless it is a trial."""
        going = [walk for walk in (*self.settled, *self.trials) if not walk.is_over]
        hindmost = min((walk.row for walk in going), default=0)
        return [walk for walk in going if walk.match.is_trial or walk.row <= hindmost + MEETING_ROWS]

    def advance(self, due: Sequence[Walk], choices: Sequence[Sequence[Choice]], offered: Sequence[TopTokens]) -> None:
        """Take each due walk to its next token. It has choices and offered tokens for the rows from its own on."""
        walks = [walk for walk in (*self.settled, *self.trials) if walk not in due]
        for arguments in zip(due, choices, offered, strict=True):
            walks += self._successors(*arguments)
        for walk in walks:
            if walk.is_over:
                walk.match = self.hotwords.finish(walk.match)
        walks.sort(key=lambda walk: -_score(walk))
        self.settled = self._distinct([walk for walk in walks if not walk.match.is_trial])
        self.trials = self._promising([walk for walk in walks if walk.match.is_trial and walk.match.prefixes])

    def _successors(self, walk: Walk, choices: Sequence[Choice], offered: TopTokens) -> Iterator[Walk]:
        """Yield the walk at its next token, and a trial for each likely token of a phrase on the way there."""
        hotwords, first_row = self.hotwords, walk.row
        while walk.row < min(first_row + len(choices), walk.rows):
            choice = choices[walk.row - first_row]
            for logprob, token in offered[walk.row - first_row]:
                if token != choice.token and logprob > choice.logprob - hotwords.full_bonus and walk.is_new(token):
                    trial = walk.fork()
                    trial.take(choice._replace(token=token, logprob=logprob))
                    trial.match = hotwords.try_token(walk.match, token)
                    yield trial
            if walk.is_new(choice.token):
                match = hotwords.follow(walk.match, choice.token)
                if match.is_failed_trial:  # its phrase may still go on after a blank
                    choice = choice._replace(token=walk.blank, logprob=choice.blank_logprob)
                else:
                    walk.match = match
            if walk.take(choice):
                break
        yield walk

    def _distinct(self, walks: Sequence[Walk]) -> list[Walk]:
        """Return the walks that may still win. They are sorted best first."""
        kept: list[Walk] = []
        for walk in walks:
            if _score(walks[0]) - _score(walk) < self.hotwords.full_bonus and not any(
                _meet(walk, each) for each in kept
            ):
                kept.append(walk)
        return kept[:MAX_SETTLED_WALKS]

    def _promising(self, trials: Sequence[Walk]) -> list[Walk]:
        best_score = max(_score(walk) - walk.match.unearned for walk in self.settled)
        head_start = HEAD_START * self.hotwords.full_bonus
        kept: list[Walk] = []
        for trial in trials:
            is_known = any(_meet(trial, each) for each in (*self.settled, *kept))
            if not is_known and self.hotwords.may_catch_up(trial.match, best_score - _score(trial), head_start):
                kept.append(trial)
        return kept[:MAX_TRIALS]


def _score(walk: Walk) -> float:
    return walk.path_logprob + walk.match.bonus


def _meet(walk: Walk, other: Walk) -> bool:
    """Whether two walks are likely to go on alike."""
    spelled, other_spelled = ([prefix for prefix, _ in each.match.prefixes] for each in (walk, other))
    is_near = abs(walk.row - other.row) <= MEETING_ROWS
    return is_near and spelled == other_spelled and walk.tokens[-1:] == other.tokens[-1:]
