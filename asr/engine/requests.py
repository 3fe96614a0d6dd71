"""The requests that the engine takes, and the state that it keeps for each."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
import xxhash
from torch import Tensor

from asr.contract.family import AlignmentProbe, Family, Prompt
from asr.contract.network import Transducer
from asr.contract.pooling import PoolingFamily, PoolingTask
from asr.contract.speakers import SpeakerNetworks, SpeakerTask
from asr.core.threads import Priority
from asr.engine.sizes import MAX_SEQUENCES, MAX_STEP_TOKENS
from asr.sampling.hotword_search import HotwordSearch
from asr.sampling.hotword_transducer import HotwordWalks
from asr.sampling.params import Hypothesis, SamplingParams
from asr.sampling.search import Search
from asr.sampling.transducer import GreedyTransducerSearch

# A token's logits are the most memory that it takes. A step has as many rows of them as its memory profile had.
TOKENS_PER_LOGITS_ROW = MAX_STEP_TOKENS // MAX_SEQUENCES
PUNCTUATION = ".,?!;:-…。，、？！"

_arrivals = itertools.count()  # numbers clips and texts in the order of their making


class Clip:
    """Audio for one model. It holds its encoder output from its first request until `Engine.release`."""

    def __init__(
        self, model: Family, samples: np.ndarray, sparse_padding: bool = True, priority: Priority = Priority.SHORT
    ) -> None:
        self.model = model
        self.samples = np.ascontiguousarray(samples, dtype=np.float32)
        self.priority = priority
        self.rows = model.encoder.rows(len(samples), sparse_padding)
        self.repeated = model.encoder.repeated_rows(len(samples), sparse_padding)
        self.sparse_padding = self.repeated.rows > 0
        # A loaded model has one precision, so the model stands for that too.
        self.cache_key = (model, self.sparse_padding, xxhash.xxh3_128_digest(self.samples.data))
        self.arrival = next(_arrivals)


@dataclass
class TokenSequence:
    """One hypothesis as the runner sees it. The first `computed` tokens have their keys and values in `pages`."""

    tokens: list[int]
    pages: list[int] = field(default_factory=list)
    computed: int = 0


@dataclass
class StepBudget:
    """What a step still has room for."""

    tokens: int
    sequences: int
    is_untouched: bool = True


class Request(ABC):
    """What the scheduler and the KV cache manager need to know of any kind of work."""

    clip: Clip | None = None  # a request without one takes no pages
    max_sequences = 0  # what it counts for against `Limits.sequences` while it runs
    bytes_beside_arena = 0  # of a model that was loaded after the budget was shared out
    is_retry = False
    output: Any = None  # set by the runner, unless the result is made from the request's own state

    def __init__(self, model: Any, priority: Priority, arrival: int) -> None:
        self.model = model
        self.priority = priority
        self.arrival = arrival
        self.sequences: list[TokenSequence] = []
        self.future: Future[Any] = Future()
        self.is_done = False  # set by the runner, like `error`
        self.error: BaseException | None = None

    @abstractmethod
    def claim(self, budget: StepBudget) -> int | None:
        """Take this request's part of a step from the budget, and return its size. None if it does not fit."""

    def result(self) -> Any:
        return self.output


class ScheduledRequest(NamedTuple):
    """A request's part of a step."""

    request: Any  # of the kind that its model's runner takes
    size: int  # the next tokens of each of its sequences, or its next whole inputs


class SpeechRequest(Request):
    """A group of sequences on one clip."""

    clip: Clip
    max_sequences = 1
    search: Search | None = None  # if it generates
    heads: Sequence[tuple[int, int]] = ()  # (layer, head) pairs whose cross-attention scores it wants
    audio_rows: range | None = None  # the only ones that its cross-attention reads

    def __init__(self, clip: Clip, tokens: Sequence[int], logits_at: Sequence[int]) -> None:
        super().__init__(clip.model, clip.priority, clip.arrival)
        self.clip = clip
        self.sequences = [TokenSequence(list(tokens))]
        self.logits_at = logits_at
        self.logits: dict[int, Tensor] = {}  # by position, [vocab_size]
        self.attention: dict[int, Tensor] = {}  # by position, [heads, clip rows]

    @property
    def uncomputed_tokens(self) -> int:
        """Of each sequence: they advance together."""
        return len(self.sequences[0].tokens) - self.sequences[0].computed

    def claim(self, budget: StepBudget) -> int | None:
        tokens = min(self.uncomputed_tokens, budget.tokens // len(self.sequences))
        if self.uncomputed_tokens and not tokens:
            return None
        budget.tokens -= tokens * len(self.sequences)
        return tokens

    def keep_logits(self, position: int, logits: Tensor) -> None:
        """Keep what is wanted of one position's logits [vocab_size], which the next step may overwrite."""
        self.logits[position] = logits.clone()


class GenerateOutput(NamedTuple):
    hypothesis: Hypothesis
    no_speech_probability: float


class GenerateRequest(SpeechRequest):
    """Continue a prompt."""

    search: Search

    def __init__(self, clip: Clip, prompt: Prompt, params: SamplingParams, is_retry: bool = False) -> None:
        tokens = [*prompt.tokens, *params.opening.tokens]
        super().__init__(clip, tokens, prompt.no_speech[:1] if prompt.no_speech else ())
        self.no_speech = prompt.no_speech
        self.search = (HotwordSearch if params.hotword_bias else Search).start(params)
        self.max_sequences = params.max_sequences
        self.is_retry = is_retry

    def result(self) -> GenerateOutput:
        if not self.no_speech:
            return GenerateOutput(self.search.best(), 0.0)
        position, token = self.no_speech
        return GenerateOutput(self.search.best(), float(self.logits[position].softmax(0)[token]))


class TransduceRequest(SpeechRequest):
    """Walk a transducer along a clip. Its state is its own, so a preemption costs it nothing."""

    def __init__(self, clip: Clip, transducer: Transducer, params: SamplingParams, is_retry: bool = False) -> None:
        super().__init__(clip, (), ())
        self.rules = params.rules
        self.row_seconds = transducer.row_seconds
        self.greedy = GreedyTransducerSearch(
            transducer.blank, clip.rows, params.max_tokens, transducer.max_tokens_per_row, transducer.merges_repeats
        )
        self.hotword_walks = HotwordWalks(self.greedy, params.hotword_bias) if params.hotword_bias else None
        self.is_retry = is_retry

    def due_walks(self) -> list[GreedyTransducerSearch]:
        """Return the walks for the next step, or none at the end."""
        if self.hotword_walks:
            return self.hotword_walks.due()
        return [] if self.greedy.is_over else [self.greedy]

    def result(self) -> GenerateOutput:
        best = self.hotword_walks.settled[0] if self.hotword_walks else self.greedy
        return GenerateOutput(best.hypothesis(self.row_seconds), math.exp(best.silence_logprob))


class ScoreOutput(NamedTuple):
    logits: list[Tensor]  # [vocab_size], for each chosen position
    attention: Tensor | None  # [heads, tokens, clip rows], before the softmax


class ScoreRequest(SpeechRequest):
    """Run given tokens, for the logits at chosen positions or the cross-attention of named heads."""

    def __init__(
        self,
        clip: Clip,
        tokens: Sequence[int],
        logits_at: Sequence[int] = (),
        heads: Sequence[tuple[int, int]] = (),
        audio_rows: range | None = None,
    ) -> None:
        super().__init__(clip, tokens, logits_at)
        self.heads = heads
        self.audio_rows = audio_rows

    def result(self) -> ScoreOutput:
        attention = torch.stack(list(self.attention.values()), dim=1) if self.heads else None
        return ScoreOutput([self.logits[position] for position in self.logits_at], attention)


class ForcedRequest(ScoreRequest):
    """Keeps two log-probabilities at each position: of the token that follows, and of the end.

    Both are given that no punctuation comes first, which one cannot hear, and which a text may well lack.
    """

    def __init__(self, clip: Clip, probe: AlignmentProbe, tokens: list[int]) -> None:
        positions = range(len(probe.before) - 1, len(probe.before) + len(tokens))
        super().__init__(clip, probe.before + tokens + probe.after, positions, probe.heads)
        self._end_token = probe.after[0]
        marks = map(clip.model.tokenise, PUNCTUATION)
        self._punctuation = torch.tensor([mark[0] for mark in marks if len(mark) == 1], dtype=torch.long)

    def claim(self, budget: StepBudget) -> int | None:
        share = StepBudget(budget.tokens // TOKENS_PER_LOGITS_ROW, budget.sequences)
        tokens = super().claim(share)
        budget.tokens -= (tokens or 0) * TOKENS_PER_LOGITS_ROW
        return tokens

    def keep_logits(self, position: int, logits: Tensor) -> None:
        wanted = logits[[self.sequences[0].tokens[position + 1], self._end_token]]
        self.logits[position] = (wanted - logits.index_fill_(0, self._punctuation, -math.inf).logsumexp(0)).clamp(max=0)


class EncodeRequest(SpeechRequest):
    """Run the encoder alone."""

    def __init__(self, clip: Clip) -> None:
        super().__init__(clip, (), ())

    def read(self, encoded: Tensor) -> Any:
        """Return the result, given the encoder's output [rows, hidden_size]. This runs on the engine's thread."""


class EncoderOutputRequest(EncodeRequest):
    def read(self, encoded: Tensor) -> Tensor:
        return encoded.cpu()


class TokenTimesRequest(EncodeRequest):
    def __init__(self, clip: Clip, tokens: list[int]) -> None:
        super().__init__(clip)
        self.tokens = tokens

    def read(self, encoded: Tensor) -> list[tuple[float, float]] | None:
        return self.clip.model.time_tokens(encoded, tokens=self.tokens)


class TextTokens(NamedTuple):
    """One input of a pooling model. Both are [tokens]."""

    ids: np.ndarray
    type_ids: np.ndarray


class PoolingRequest(Request):
    """An output for each of one or more inputs. They run a few at a time, so that other work can go between."""

    def __init__(
        self, model: PoolingFamily, task: PoolingTask, inputs: Sequence[TextTokens], priority: Priority = Priority.SHORT
    ) -> None:
        super().__init__(model, priority, next(_arrivals))
        self.task = task
        self.inputs = inputs
        self.output = []

    def next_inputs(self, count: int) -> Sequence[TextTokens]:
        return self.inputs[len(self.output) : len(self.output) + count]

    def claim(self, budget: StepBudget) -> int | None:
        count = 0
        for text in self.next_inputs(budget.sequences):
            # An input that is longer than a step has a step to itself.
            if len(text.ids) > budget.tokens and not budget.is_untouched:
                break
            budget.tokens -= len(text.ids)
            budget.sequences -= 1
            budget.is_untouched = False
            count += 1
        return count or None


class SpeakerRequest(Request):
    """One of the networks of diarization, on a batch of excerpts: [excerpts, samples]."""

    def __init__(self, model: SpeakerNetworks, task: SpeakerTask, excerpts: np.ndarray, priority: Priority) -> None:
        super().__init__(model, priority, next(_arrivals))
        self.task = task
        self.excerpts = excerpts
        self.bytes_beside_arena = model.memory_bytes

    def claim(self, budget: StepBudget) -> int | None:
        budget.sequences = min(budget.sequences, self.model.batches_at_once) - 1
        return 1 if budget.sequences >= 0 else None
