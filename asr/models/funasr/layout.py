"""What a checkpoint layout has to tell: the sizes of the model's parts, and the names of their tensors."""

from dataclasses import dataclass
from typing import NamedTuple

from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.models.qwen.config import QwenConfig


class BlockNames(NamedTuple):
    """The names of the tensors within one block."""

    attention_norm: str
    query_key_value: tuple[str, ...]  # three layers, or one that holds them all
    out: str
    memory: str
    feed_forward_norm: str
    up: str
    down: str


@dataclass(frozen=True, kw_only=True)
class StackLayout:
    """Blocks of one size."""

    blocks: list[str]
    names: BlockNames
    hidden_size: int
    intermediate_size: int
    heads: int
    memory_taps: int = 0


@dataclass(frozen=True, kw_only=True)
class AdaptorLayout:
    up: str
    down: str
    intermediate_size: int
    stack: StackLayout


@dataclass(frozen=True, kw_only=True)
class CtcLayout:
    adaptor: AdaptorLayout
    head: str
    classes: int
    blank: int
    vocabulary_file: str


@dataclass(frozen=True, kw_only=True)
class FunAsrLayout:
    weights: Weights

    bins: int
    stacked_frames: int
    stages: list[tuple[StackLayout, str]]  # of the encoder, each with the layer norm that ends it
    adaptor: AdaptorLayout
    low_frame_rate: bool  # only the first eighth of the adaptor's rows enter the prompt
    ctc: CtcLayout | None = None

    language_model: QwenConfig
    body: str
    head: str
    tokenizer: Checkpoint
    system_turn: bool = True
    empty_thought: bool = False  # the answer begins with a think block that is already closed
