"""Each route's reply. Its shape types the code and fills the OpenAPI document."""

import json
import time
from itertools import accumulate
from typing import Any, Generic, Literal, NotRequired, TypeVar

from fastapi import Response
from typing_extensions import TypedDict

from serving.http.pooling import fields
from serving.http.pooling.encodings import for_cohere, to_base64, to_bytes
from serving.http.pooling.prepared import PreparedRequest
from serving.http.request_log import new_id

BYTES = "application/octet-stream"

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


def embeddings(prepared: PreparedRequest[fields.EmbeddingFields]) -> Listing[Embedding] | Response:
    return _arrays(prepared, "embedding", key="embedding")


class Pooled(TypedDict):
    index: int
    object: Literal["pooling"]
    data: list[float] | list[list[float]] | str


def pooled(prepared: PreparedRequest[fields.PoolingFields]) -> Listing[Pooled] | Response:
    return _arrays(prepared, "pooling", key="data")


class Classified(TypedDict):
    index: int
    label: str
    probs: list[float]
    num_classes: int


def classes(prepared: PreparedRequest[fields.ClassifyFields]) -> Listing[Classified]:
    labels = prepared.model.labels
    items = [
        Classified(index=index, label=labels[output.argmax()], probs=output.tolist(), num_classes=len(labels))
        for index, output in enumerate(prepared.outputs)
    ]
    return {**_receipt(prepared, "classify"), "object": "list", "data": items}


class Scored(TypedDict):
    index: int
    object: Literal["score"]
    score: float


def scores(prepared: PreparedRequest[fields.ScoreFields]) -> Listing[Scored]:
    items = [Scored(index=index, object="score", score=each.item()) for index, each in enumerate(prepared.outputs)]
    return {**_receipt(prepared, "score"), "object": "list", "data": items}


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


def ranking(prepared: PreparedRequest[fields.RerankFields]) -> Ranking:
    asked, receipt = prepared.fields, _receipt(prepared, "rerank")
    results = [Ranked(index=index, relevance_score=each.item()) for index, each in enumerate(prepared.outputs)]
    if asked.return_documents:
        for result, text in zip(results, asked.texts, strict=True):
            result["document"] = {"text": text}
    best = sorted(results, key=lambda result: -result["relevance_score"])[: asked.top_n or None]
    return Ranking(id=receipt["id"], model=receipt["model"], usage=receipt["usage"], results=best)


class CohereMeta(TypedDict):
    api_version: dict[str, str]
    billed_units: dict[str, int]


class CohereEmbeddings(TypedDict):
    id: str
    response_type: Literal["embeddings_by_type"]
    embeddings: dict[str, list[str | list[float] | list[int]]]
    texts: list[str]
    meta: CohereMeta


def cohere(prepared: PreparedRequest[fields.CohereFields]) -> CohereEmbeddings:
    kinds = dict.fromkeys(prepared.fields.embedding_types)
    billed = {"input_tokens": prepared.call.tokens, "image_tokens": 0}
    return CohereEmbeddings(
        id=_receipt(prepared, "embd")["id"],
        response_type="embeddings_by_type",
        embeddings={kind: [for_cohere(output, kind) for output in prepared.outputs] for kind in kinds},
        texts=prepared.fields.given_texts,
        meta={"api_version": {"version": "2"}, "billed_units": billed},
    )


def _receipt(prepared: PreparedRequest[Any], id_prefix: str) -> Receipt:
    return {
        "id": prepared.fields.request_id or new_id(id_prefix),
        "created": int(time.time()),
        "model": prepared.model.name,
        "usage": {"prompt_tokens": prepared.call.tokens, "total_tokens": prepared.call.tokens},
    }


def _arrays(prepared: PreparedRequest[Any], kind: str, key: str) -> Listing[Any] | Response:
    """Return the outputs in the encoding that was asked for: as JSON objects of this kind, or as bytes."""
    asked, receipt, outputs = prepared.fields, _receipt(prepared, "embd"), prepared.outputs
    form = {"embed_dtype": asked.embed_dtype, "endianness": asked.endianness}
    if asked.encoding_format in ("float", "base64"):
        values = (each.tolist() if asked.encoding_format == "float" else to_base64(each, **form) for each in outputs)
        items = [{"index": index, "object": kind, key: each} for index, each in enumerate(values)]
        return {**receipt, "object": "list", "data": items}
    pieces = [to_bytes(output, **form) for output in outputs]
    offsets = [0, *accumulate(map(len, pieces))]
    places = [
        {"index": index, **form, "start": offsets[index], "end": offsets[index + 1], "shape": output.shape}
        for index, output in enumerate(outputs)
    ]
    headers = {"metadata": json.dumps({**receipt, "data": places}, separators=(",", ":"))}
    return Response(b"".join(pieces), media_type=BYTES, headers=headers if asked.encoding_format == "bytes" else None)
