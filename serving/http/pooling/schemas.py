"""The shapes of replies. They type the code and fill the OpenAPI document."""

from typing import Generic, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict

Item = TypeVar("Item")


class TokenUsage(TypedDict):
    prompt_tokens: int
    total_tokens: int


class Receipt(TypedDict):
    id: str
    created: int
    model: str
    usage: TokenUsage


class Listing(Receipt, Generic[Item]):
    object: Literal["list"]
    data: list[Item]


class Embedding(TypedDict):
    index: int
    object: Literal["embedding"]
    embedding: list[float] | str


class Pooled(TypedDict):
    index: int
    object: Literal["pooling"]
    data: list[float] | list[list[float]] | str


class Classified(TypedDict):
    index: int
    label: str
    probs: list[float]
    num_classes: int


class Scored(TypedDict):
    index: int
    object: Literal["score"]
    score: float


class RankedDocument(TypedDict):
    text: str


class Ranked(TypedDict):
    index: int
    relevance_score: float
    document: NotRequired[RankedDocument]


class Ranking(TypedDict):
    id: str
    model: str
    usage: TokenUsage
    results: list[Ranked]


class CohereMeta(TypedDict):
    api_version: dict[str, str]
    billed_units: dict[str, int]


class CohereEmbeddings(TypedDict):
    id: str
    response_type: Literal["embeddings_by_type"]
    embeddings: dict[str, list[str | list[float] | list[int]]]
    texts: list[str]
    meta: CohereMeta
