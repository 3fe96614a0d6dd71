"""A model that reads text once and pools what it has read: an embedder, a classifier or a reranker."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torch import Tensor

from asr.contract.model import Model
from asr.core.text_options import PoolingTask

Activation = Literal["none", "normalise", "softmax", "sigmoid"]
Part = Literal["whole", "query", "document"]


@dataclass(frozen=True, kw_only=True)
class TextCapabilities:
    tasks: Mapping[PoolingTask, Activation]  # with what is applied to each one's outputs. The first is its main task
    max_tokens: int  # of one input, special tokens included
    vocab_size: int
    hidden_size: int
    labels: tuple[str, ...] = ()
    takes_instruction: bool = False
    prompts: Mapping[str, str] = field(default_factory=dict)  # what goes before a text, by the kind of text
    default_prompt: str = ""


class Layout(NamedTuple):
    """The special tokens around one text, or around a query and a document."""

    before: Sequence[int] = ()
    between: Sequence[int] = ()
    after: Sequence[int] = ()
    document_type: int = 0  # the token type of all that follows `between`


class PackedTexts(NamedTuple):
    """Inputs end to end, with no padding. Each tensor is [tokens]."""

    ids: Tensor
    type_ids: Tensor
    positions: Tensor  # from 0 in each input
    lengths: list[int]


class PoolingFamily(Model):
    capabilities: TextCapabilities

    @abstractmethod
    def tokenise(self, texts: Sequence[str], part: Part) -> list[list[int]]:
        """Return text tokens only, whatever the texts look like. Called from any thread."""

    @abstractmethod
    def layout(self, pair: bool, instruction: str | None) -> Layout: ...

    @abstractmethod
    def forward(self, texts: PackedTexts) -> Tensor:
        """Return the hidden states [tokens, hidden_size]. No input sees another."""

    @abstractmethod
    def pool(self, task: PoolingTask, hidden: Sequence[Tensor]) -> Sequence[Tensor]:
        """Each input's [tokens, hidden_size] -> its output before the activation: [values] or [tokens, values]."""
