"""Which tokens Whisper may generate, and how its beams end and rank."""

from collections.abc import Iterable

import torch

from asr.kernels.masks import PAST_ALL_TOKENS, TokenMask
from asr.models.whisper.vocabulary import WhisperVocabulary
from asr.sampling.params import BeamPolicy, Candidate, Hypothesis, SamplingParams, TokenRules

LATEST_FIRST_TIMESTAMP = 50  # one second


class WhisperRules(TokenRules):
    def __init__(self, vocabulary: WhisperVocabulary, suppress: Iterable[int], timestamps: bool) -> None:
        self.end_token = self.text_tokens = vocabulary.end
        self.time_tokens = vocabulary.timestamps
        self.timestamps = timestamps
        controls = range(vocabulary.translate, vocabulary.no_timestamps + timestamps)
        self.suppressed = torch.tensor(sorted({*suppress, vocabulary.start, *controls}))
        self.blanks = [range(token, token + 1) for token in (*vocabulary.tokenise(" "), vocabulary.end)]

    def mask(self, generated: tuple[int, ...]) -> TokenMask:
        if not self.timestamps:
            return TokenMask(self.suppressed, () if generated else self.blanks)
        # When all timestamps together are likelier than any one other token, a timestamp it is.
        return TokenMask(self.suppressed, self._out_of_order(generated), favoured=self.time_tokens)

    def _out_of_order(self, tokens: tuple[int, ...]) -> tuple[range, ...]:
        """Return the tokens that would break the order of timestamps and text. A fine-tune's own follow the times."""
        times = self.time_tokens
        if not tokens:  # open with an early timestamp
            return range(times.start), range(times.start + LATEST_FIRST_TIMESTAMP + 1, PAST_ALL_TOKENS)
        if tokens[-1] not in times:  # inside a phrase, which must end later than it began
            return (range(times.start, next(token for token in reversed(tokens) if token in times) + 1),)
        if len(tokens) == 1 or tokens[-2] in times:  # a phrase has just opened, and needs text
            return (times,)
        # A phrase has just closed: open another, or end.
        return range(self.end_token), range(times.start, tokens[-1]), range(times.stop, PAST_ALL_TOKENS)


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
