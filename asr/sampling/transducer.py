"""Greedy decoding of a transducer: one request's walk along the encoder's rows."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from asr.sampling.hotwords import Match
from asr.sampling.params import Hypothesis


class Choice(NamedTuple):
    """What the joint network likes best at one row."""

    token: int
    logprob: float
    duration_rows: int
    blank_logprob: float


class GreedyTransducerSearch:
    def __init__(self, blank: int, rows: int, max_tokens: int, max_tokens_per_row: int, merges_repeats: bool) -> None:
        self.blank = blank
        self.rows = rows
        self.max_tokens = max_tokens
        self.max_tokens_per_row = max_tokens_per_row
        self.merges_repeats = merges_repeats
        self.row = 0
        self.tokens: list[int] = []
        self.silence_logprob = 0.0  # of a blank at every choice so far
        self.path_logprob = 0.0  # of the choices themselves
        self.match = Match()
        self.unread_token: int | None = blank  # by the predictor
        self.state: Tensor | None = None  # the predictor's, [state_size]
        self.prediction = torch.empty(0)  # [hidden_size]
        self._logprobs: list[float] = []
        self._token_rows: list[range] = []
        self._previous_choice = blank
        self._tokens_in_row = 0

    @property
    def is_over(self) -> bool:
        return self.row >= self.rows or len(self.tokens) >= self.max_tokens

    def advance(self, choices: Sequence[Choice]) -> None:
        """Follow the choices for the rows from `row` on, up to the first new token.

        The choices after a token are out of date, since they were made without it.
        """
        first_row = self.row
        while self.row < min(first_row + len(choices), self.rows):
            if self.take(choices[self.row - first_row]):
                return

    def take(self, choice: Choice) -> bool:
        """Follow a choice for the current row. Returns whether it was a new token."""
        is_new = self.is_new(choice.token)
        self._previous_choice = choice.token
        self.silence_logprob += choice.blank_logprob
        self.path_logprob += choice.logprob
        if is_new:
            self._emit(choice)
        elif choice.token == self.blank:
            self._move(max(1, choice.duration_rows))
        else:
            self._move(choice.duration_rows)
            self._token_rows[-1] = range(self._token_rows[-1].start, self.row)
        return is_new

    def is_new(self, token: int) -> bool:
        """Whether the token, if chosen now, would add to the text."""
        return token != self.blank and not (self.merges_repeats and token == self._previous_choice)

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.tokens, twin._logprobs, twin._token_rows = [*self.tokens], [*self._logprobs], [*self._token_rows]
        return twin

    def hypothesis(self, row_seconds: float) -> Hypothesis:
        times = tuple((rows.start * row_seconds, rows.stop * row_seconds) for rows in self._token_rows)
        return Hypothesis(tuple(self.tokens), tuple(self._logprobs), sum(self._logprobs), self.row >= self.rows, times)

    def _emit(self, choice: Choice) -> None:
        self.tokens.append(choice.token)
        self.unread_token = choice.token
        self._logprobs.append(choice.logprob)
        self._token_rows.append(range(self.row, self.row + max(1, choice.duration_rows)))
        self._tokens_in_row += 1
        if choice.duration_rows or self._tokens_in_row >= self.max_tokens_per_row:
            self._move(max(1, choice.duration_rows))

    def _move(self, rows: int) -> None:
        self.row += rows
        self._tokens_in_row = 0
