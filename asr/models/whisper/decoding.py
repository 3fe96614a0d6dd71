"""Which tokens Whisper may generate, and how its beams end and rank."""

import itertools
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from asr.models.whisper.vocabulary import Vocabulary
from asr.sampling.params import BeamPolicy, Candidate, Hypothesis, SamplingParams, TokenRules
from asr.sampling.transfers import upload

NEVER = -torch.inf
LATEST_FIRST_TIMESTAMP = 50  # one second


class WhisperRules(TokenRules):
    def __init__(self, vocabulary: Vocabulary, suppress: Iterable[int], timestamps: bool) -> None:
        self.end_token = self.text_tokens = vocabulary.end
        self.time_tokens = vocabulary.timestamps
        self.timestamps = timestamps
        controls = range(vocabulary.translate, vocabulary.no_timestamps + timestamps)
        self.suppressed = torch.tensor(sorted({*suppress, vocabulary.start, *controls}))
        self.blank = [*vocabulary.tokenise(" "), vocabulary.end]

    def apply(self, logits: Tensor, generated: Sequence[tuple[int, ...]]) -> None:
        logits.index_fill_(1, self.suppressed.to(logits.device, non_blocking=True), NEVER)
        if fresh := [row for row, tokens in enumerate(generated) if not tokens]:
            for token in self.blank:
                logits[:, token].index_fill_(0, upload(fresh, logits), NEVER)
        if self.timestamps:
            self._apply_timestamp_rules(logits, generated)

    def _apply_timestamp_rules(self, logits: Tensor, generated: Sequence[tuple[int, ...]]) -> None:
        zero, stop = self.time_tokens.start, self.time_tokens.stop
        words, times, added_words = logits[:, :zero], logits[:, zero:stop], logits[:, stop:]
        allowed = [self._allowed(tokens, times.shape[1]) for tokens in generated]
        for first_word in {bounds[0] for bounds in allowed} - {0}:
            rows = [row for row, bounds in enumerate(allowed) if bounds[0] == first_word]
            words[:, :first_word].index_fill_(0, upload(rows, logits), NEVER)
            added_words.index_fill_(0, upload(rows, logits), NEVER)
        bounds, steps = upload(allowed, logits), torch.arange(times.shape[1], device=logits.device)
        times.masked_fill_((steps < bounds[:, 1:2]) | (steps >= bounds[:, 2:3]), NEVER)
        # When all timestamps together are likelier than any one other token, a timestamp it is.
        forced = times.logsumexp(1) > words.amax(1)
        if added_words.numel():
            forced &= times.logsumexp(1) > added_words.amax(1)
            added_words.masked_fill_(forced[:, None], NEVER)
        if not logits.is_cpu:
            words.masked_fill_(forced[:, None], NEVER)
        else:  # few rows are, and here it costs no wait to see which
            for row in itertools.compress(itertools.count(), forced.tolist()):
                words[row] = NEVER

    def _allowed(self, tokens: tuple[int, ...], timestamps: int) -> tuple[int, int, int]:
        """Return the lowest other token that may come next, and the range of timestamps that may."""
        times, zero = self.time_tokens, self.time_tokens.start
        if not tokens:  # open with an early timestamp
            return zero, 0, LATEST_FIRST_TIMESTAMP + 1
        if tokens[-1] not in times:  # inside a phrase, which must end later than it began
            return 0, next(token for token in reversed(tokens) if token in times) - zero + 1, timestamps
        if len(tokens) == 1 or tokens[-2] in times:  # a phrase has just opened, and needs text
            return 0, 0, 0
        return self.end_token, tokens[-1] - zero, timestamps  # a phrase has just closed: open another, or end


class WhisperBeams(BeamPolicy):
    """A beam that ends gives up its place. The search is over when `patience` times the beam size have ended."""

    def select(
        self, candidates: list[Candidate], finished: list[Hypothesis], params: SamplingParams
    ) -> tuple[list[Candidate], bool]:
        endings_wanted = max(1, round(params.beam_size * params.patience)) - len(finished)
        endings: list[Candidate] = []
        beams: list[Candidate] = []
        for candidate in candidates:
            (endings if candidate.token == params.rules.end_token else beams).append(candidate)
            if len(beams) == params.beam_size:
                break
        return endings[:endings_wanted] + beams, len(endings) >= endings_wanted

    def rank(self, hypothesis: Hypothesis, params: SamplingParams) -> float:
        length = len(hypothesis.tokens)
        if params.length_penalty is None:
            return hypothesis.score / max(1, length)
        return hypothesis.score / ((5 + length) / 6) ** params.length_penalty
