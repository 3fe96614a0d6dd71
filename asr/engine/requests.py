"""The work that the engine takes, and the state that it keeps for it."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
import xxhash
from torch import Tensor

from asr.contract.family import Family, Prompt
from asr.contract.model import Model
from asr.contract.pooling import PoolingFamily, PoolingTask
from asr.sampling.plan import Hypothesis, Plan
from asr.sampling.search import Search

_serials = itertools.count()  # the order in which clips and texts arrived


class Priority(IntEnum):
    LIVE = 0
    SHORT = 1
    LONG = 2
    JOB = 3


class Clip:
    """Audio for one model. Its encoder output stays cached from its first request until `Engine.release`."""

    def __init__(
        self, model: Family, samples: np.ndarray, approximate: bool = True, priority: Priority = Priority.SHORT
    ) -> None:
        self.model = model
        self.samples = np.ascontiguousarray(samples, dtype=np.float32)
        self.priority = priority
        self.rows = model.encoder.rows(len(samples), approximate)
        self.approximate = self.rows != model.encoder.rows(len(samples), False)
        # A loaded model has one precision, so the model stands for that too.
        self.key = (model, self.approximate, xxhash.xxh3_128_digest(self.samples.data))
        self.serial = next(_serials)


@dataclass
class TokenSequence:
    """One hypothesis as the runner sees it. The first `computed` tokens have their keys and values in `pages`."""

    tokens: list[int]
    pages: list[int] = field(default_factory=list)
    computed: int = 0


class Ticket(ABC):
    """What the scheduler needs in order to rank any kind of work."""

    def __init__(self, model: Model, priority: Priority, serial: int) -> None:
        self.model = model
        self.priority = priority
        self.serial = serial
        self.future: Future[Any] = Future()
        self.passed_over_seconds = 0.0

    @abstractmethod
    def result(self) -> Any: ...


class Request(Ticket):
    """A group of sequences on one clip."""

    width = 1  # the most sequences that it will have
    heads: Sequence[tuple[int, int]] = ()  # (layer, head) pairs whose cross-attention scores it wants

    def __init__(self, clip: Clip, tokens: Sequence[int], logits_at: Sequence[int]) -> None:
        super().__init__(clip.model, clip.priority, clip.serial)
        self.clip = clip
        self.sequences = [TokenSequence(list(tokens))]
        self.logits_at = logits_at
        self.logits: dict[int, Tensor] = {}  # by position, [vocabulary]
        self.attention: dict[int, Tensor] = {}  # by position, [heads, clip rows]

    @property
    def prefilled(self) -> bool:
        return all(sequence.computed == len(sequence.tokens) for sequence in self.sequences)

    @property
    def generating(self) -> bool:
        """Whether its next step is a single token for each sequence."""
        return 0 < self.sequences[0].computed == len(self.sequences[0].tokens) - 1


class Generated(NamedTuple):
    hypothesis: Hypothesis
    no_speech_probability: float


class Generate(Request):
    """Continue a prompt."""

    def __init__(self, clip: Clip, prompt: Prompt, plan: Plan, is_retry: bool = False) -> None:
        super().__init__(clip, prompt.tokens, prompt.no_speech[:1] if prompt.no_speech else ())
        self.no_speech = prompt.no_speech
        self.search = Search.start(plan)
        self.width = plan.width
        self.is_retry = is_retry

    def result(self) -> Generated:
        if not self.no_speech:
            return Generated(self.search.best(), 0.0)
        position, token = self.no_speech
        return Generated(self.search.best(), float(self.logits[position].softmax(0)[token]))


class Scores(NamedTuple):
    logits: list[Tensor]  # [vocabulary], for each chosen position
    attention: Tensor | None  # [heads, tokens, clip rows], before the softmax


class Score(Request):
    """Run given tokens, for the logits at chosen positions or the cross-attention of named heads."""

    def __init__(
        self, clip: Clip, tokens: Sequence[int], logits_at: Sequence[int] = (), heads: Sequence[tuple[int, int]] = ()
    ) -> None:
        super().__init__(clip, tokens, logits_at)
        self.heads = heads

    def result(self) -> Scores:
        attention = torch.stack(list(self.attention.values()), dim=1) if self.heads else None
        return Scores([self.logits[position] for position in self.logits_at], attention)


class Encode(Request):
    """Run the encoder alone, and then `read` on its output [rows, width], on the engine's thread."""

    def __init__(self, clip: Clip, read: Callable[[Tensor], Any]) -> None:
        super().__init__(clip, (), ())
        self.read = read
        self.reading: Any = None

    def result(self) -> Any:
        return self.reading


class TextTokens(NamedTuple):
    """One input of a model that pools. Both are [tokens]."""

    ids: np.ndarray
    type_ids: np.ndarray


class PoolTexts(Ticket):
    """An output for each of one or more inputs. They run a few at a time, so that other work can go between."""

    model: PoolingFamily

    def __init__(
        self, model: PoolingFamily, task: PoolingTask, inputs: Sequence[TextTokens], priority: Priority = Priority.SHORT
    ) -> None:
        super().__init__(model, priority, next(_serials))
        self.task = task
        self.inputs = inputs
        self.outputs: list[np.ndarray] = []

    def result(self) -> list[np.ndarray]:
        return self.outputs
