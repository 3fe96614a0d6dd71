"""A finished request as each route's reply."""

import json
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
from fastapi import Response
from pydantic_core import to_json

from serving.http.pooling import schemas
from serving.http.pooling.encodings import for_cohere, to_base64, to_bytes
from serving.http.pooling.fields import (
    ClassifyFields,
    CohereFields,
    EmbeddingFields,
    PoolingFields,
    RerankFields,
    ScoreFields,
)
from serving.http.pooling.prepared import PreparedRequest

BYTES = "application/octet-stream"


def embeddings(prepared: PreparedRequest[EmbeddingFields]) -> Response:
    return _arrays(prepared, lambda index, values: schemas.Embedding(index=index, object="embedding", embedding=values))


def pooled(prepared: PreparedRequest[PoolingFields]) -> Response:
    return _arrays(prepared, lambda index, values: schemas.Pooled(index=index, object="pooling", data=values))


def classes(prepared: PreparedRequest[ClassifyFields]) -> Response:
    labels = prepared.model.labels
    items = [
        schemas.Classified(index=index, label=labels[output.argmax()], probs=output.tolist(), num_classes=len(labels))
        for index, output in enumerate(prepared.outputs)
    ]
    return _listing(prepared.receipt("classify"), items)


def scores(prepared: PreparedRequest[ScoreFields]) -> Response:
    items = [
        schemas.Scored(index=index, object="score", score=output.item())
        for index, output in enumerate(prepared.outputs)
    ]
    return _listing(prepared.receipt("score"), items)


def ranking(prepared: PreparedRequest[RerankFields]) -> Response:
    fields, receipt = prepared.fields, prepared.receipt("rerank")
    results = [schemas.Ranked(index=index, relevance_score=each.item()) for index, each in enumerate(prepared.outputs)]
    if fields.return_documents:
        for result, text in zip(results, fields.texts, strict=True):
            result["document"] = {"text": text}
    best = sorted(results, key=lambda result: -result["relevance_score"])[: fields.top_n or None]
    return _as_json(schemas.Ranking(id=receipt["id"], model=receipt["model"], usage=receipt["usage"], results=best))


def cohere_embeddings(prepared: PreparedRequest[CohereFields]) -> Response:
    kinds = dict.fromkeys(prepared.fields.embedding_types)
    billed = {"input_tokens": prepared.call.tokens, "image_tokens": 0}
    reply = schemas.CohereEmbeddings(
        id=prepared.receipt("embd")["id"],
        response_type="embeddings_by_type",
        embeddings={kind: [for_cohere(output, kind) for output in prepared.outputs] for kind in kinds},
        texts=prepared.fields.given_texts,
        meta={"api_version": {"version": "2"}, "billed_units": billed},
    )
    return _as_json(reply)


def _arrays(
    prepared: PreparedRequest[EmbeddingFields] | PreparedRequest[PoolingFields], item: Callable[[int, Any], object]
) -> Response:
    fields, receipt = prepared.fields, prepared.receipt("embd")
    if fields.encoding_format in ("bytes", "bytes_only"):
        return _as_bytes(fields, prepared.outputs, receipt)
    encoded = (
        each.tolist() if fields.encoding_format == "float" else to_base64(each, fields.embed_dtype, fields.endianness)
        for each in prepared.outputs
    )
    return _listing(receipt, [item(index, values) for index, values in enumerate(encoded)])


def _listing(receipt: schemas.Receipt, items: list[Any]) -> Response:
    return _as_json({**receipt, "object": "list", "data": items})


def _as_json(reply: object) -> Response:
    # With many floats, the standard library is slow, and holds the interpreter's lock all the while.
    return Response(to_json(reply), media_type="application/json")


def _as_bytes(fields: EmbeddingFields, outputs: list[np.ndarray], receipt: schemas.Receipt) -> Response:
    pieces = [to_bytes(output, fields.embed_dtype, fields.endianness) for output in outputs]
    if fields.encoding_format == "bytes_only":
        return Response(b"".join(pieces), media_type=BYTES)
    offsets = [0, *accumulate(map(len, pieces))]
    form = {"embed_dtype": fields.embed_dtype, "endianness": fields.endianness}
    items = [
        {"index": index, **form, "start": offsets[index], "end": offsets[index + 1], "shape": output.shape}
        for index, output in enumerate(outputs)
    ]
    metadata = json.dumps({**receipt, "data": items}, separators=(",", ":"))
    return Response(b"".join(pieces), media_type=BYTES, headers={"metadata": metadata})
