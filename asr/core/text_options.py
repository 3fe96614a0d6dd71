"""How texts are read by an embedder, a classifier or a reranker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from asr.core.checks import check_fields, check_range

PoolingTask = Literal["embed", "token_embed", "classify", "token_classify", "score"]
Text = str | Sequence[int]


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    """Options for a text model.

    Parameters
    ----------
    truncate
        Which end of an input that is too long is cut off. By default, such an input is refused.
    max_tokens
        The longest input, special tokens included. The default is the model's limit.
    max_query_tokens
        Each query is cut to this length first.
    max_document_tokens
        Each document is cut to this length first.
    special_tokens
        Whether the model's special tokens go around a text. Token ids are always taken as they are.
    activation
        Whether outputs get the normalising, softmax or sigmoid that the model asks for.
    dimensions
        Keep only this many of an embedding's first values.
    input_type
        query, document, or another name among an embedder's prompts. That prompt goes before each text.
    instruction
        What makes a document relevant, for a reranker that can be told.
    """

    truncate: Literal["end", "start"] | None = None
    max_tokens: int | None = None
    max_query_tokens: int | None = None
    max_document_tokens: int | None = None
    special_tokens: bool = True
    activation: bool = True
    dimensions: int | None = None
    input_type: str | None = None
    instruction: str | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        for name in ("max_tokens", "max_query_tokens", "max_document_tokens", "dimensions"):
            check_range(name, getattr(self, name), 1, 10**9)
