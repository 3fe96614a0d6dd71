"""The routes of text models, on a server that also transcribes."""

import base64
import json
import socket

import httpx2
import numpy as np
import openai
import pytest
import schemathesis
import torch
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests import texts
from tests.servers import Server, wait_for
from tests.serving.http.calls import error_of, post
from tests.texts import DOCUMENTS, EMBEDDER, QUERY, RERANKER

MANY = {"query": QUERY, "documents": [DOCUMENTS[-1]] * 1024}
REQUESTS = {
    "/v1/embeddings": {"input": QUERY},
    "/v2/embed": {"texts": [QUERY], "embedding_types": ["float", "base64", "binary"]},
    "/classify": {"input": QUERY},
    "/pooling": {"input": QUERY, "task": "token_embed"},
    **{path: {"text_1": QUERY, "text_2": "No."} for path in ("/score", "/v1/score")},
    **{path: {"query": QUERY, "documents": ["No."]} for path in ("/rerank", "/v1/rerank", "/v2/rerank")},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moods")
    texts.write_bert(folder, id2label=dict(enumerate(["glad", "sad", "cross"])))
    models = (f"embedder={EMBEDDER}", "tiny", f"reranker={RERANKER}", f"moods={folder}")
    with Server(*(part for model in models for part in ("--model", model)), api_key="sk-text") as server:
        yield server


def ask(server, path, **fields):
    reply = server.http.post(path, json=fields)
    assert reply.status_code == 200, reply.text
    return reply.json() if "json" in reply.headers["content-type"] else reply


def embed(server, sent, **fields):
    return np.array([item["embedding"] for item in ask(server, "/v1/embeddings", input=sent, **fields)["data"]])


def test_the_openai_client_embeds_texts_and_token_ids(server):
    embeddings = server.openai(_strict_response_validation=False).embeddings  # it asks for base64, then decodes it
    reply = embeddings.create(model=EMBEDDER, input=[QUERY, *DOCUMENTS])
    vectors = np.array([item.embedding for item in reply.data])
    assert vectors.shape == (6, 384) and (vectors[1:] @ vectors[0]).argmax() == 1 and reply.model == "embedder"
    as_text = server.openai().embeddings.create(model="embedder", input="hello", encoding_format="float")
    as_ids = embeddings.create(model="embedder", input=[101, 7592, 102])
    assert as_text.data[0].embedding == as_ids.data[0].embedding and as_text.usage.total_tokens == 3
    short = embeddings.create(model="embedder", input=QUERY, dimensions=16).data[0].embedding
    np.testing.assert_allclose(short, vectors[0, :16] / np.linalg.norm(vectors[0, :16]), atol=1e-5)
    with pytest.raises(openai.BadRequestError, match="from 1 to 1,024 items"):
        embeddings.create(model="embedder", input=[])
    assert {"embedder", "tiny", "reranker", "moods"} == {model.id for model in server.openai().models.list()}


@pytest.mark.parametrize(
    ("dtype", "kind"),
    {
        "float32": torch.float32,
        "float16": torch.float16,
        "bfloat16": torch.bfloat16,
        "fp8_e4m3": torch.float8_e4m3fn,
        "fp8_e5m2": torch.float8_e5m2,
    }.items(),
)
def test_every_encoding_holds_the_same_values(server, dtype, kind):
    sent = {"input": ["No.", QUERY], "task": "token_embed"}
    expected = [torch.tensor(item["data"]).to(kind) for item in ask(server, "/pooling", **sent)["data"]]
    sent |= {"embed_dtype": dtype, "endianness": "big"}
    reply = ask(server, "/pooling", encoding_format="bytes", **sent)
    items = json.loads(reply.headers["metadata"])["data"]
    in_base64 = ask(server, "/pooling", encoding_format="base64", **sent)["data"]
    for item, other, values in zip(items, in_base64, expected, strict=True):
        piece = reply.content[item["start"] : item["end"]]
        swapped = np.frombuffer(piece, f">i{kind.itemsize}").astype(f"=i{kind.itemsize}")
        assert torch.equal(torch.from_numpy(swapped).view(kind).view(item["shape"]).float(), values.float())
        assert base64.b64decode(other["data"]) == piece
    bare = ask(server, "/pooling", encoding_format="bytes_only", **sent)
    assert bare.content == reply.content and "metadata" not in bare.headers


def test_coheres_embeddings(server):
    [expected], kinds = embed(server, QUERY), ["float", "base64", "ubinary", "binary"]
    reply = ask(server, "/v2/embed", texts=[QUERY], input_type="search_query", embedding_types=kinds)
    [floats], [encoded], [unsigned], [signed] = reply["embeddings"].values()
    assert floats == expected.tolist() == np.frombuffer(base64.b64decode(encoded), "<f4").tolist()
    assert "".join(f"{byte:08b}" for byte in unsigned) == "".join(str(int(value >= 0)) for value in expected)
    assert signed == [byte - 128 for byte in unsigned] and reply["meta"]["billed_units"]["input_tokens"] == 8
    parts = ask(server, "/v2/embed", inputs=[{"content": [{"type": "text", "text": QUERY}]}])
    assert parts["embeddings"] == {"float": [floats]} and parts["texts"] == [QUERY]


def test_truncation_keeps_the_side_that_is_asked_for(server):
    text, (start, end) = "red fish " + "and " * 300 + "blue boat", embed(server, ["red fish", "blue boat"])
    np.testing.assert_allclose(embed(server, text, truncate_prompt_tokens=4)[0], start, atol=1e-5)
    np.testing.assert_allclose(embed(server, text, truncate_prompt_tokens=4, truncation_side="left")[0], end, atol=1e-5)
    from_cohere = ask(server, "/v2/embed", texts=[text], max_tokens=4, truncate="START")["embeddings"]["float"][0]
    np.testing.assert_allclose(from_cohere, end, atol=1e-5)
    assert ask(server, "/v1/embeddings", input=text, truncate_prompt_tokens=-1)["usage"]["prompt_tokens"] == 256
    assert ask(server, "/v2/embed", texts=[text])["meta"]["billed_units"]["input_tokens"] == 256
    assert ask(server, "/v1/embeddings", input="red fish", add_special_tokens=False)["usage"]["prompt_tokens"] == 2
    cut = ask(server, "/score", queries=text, documents=text, max_tokens_per_query=2, max_tokens_per_doc=5)
    assert cut["usage"]["prompt_tokens"] == 2 + 5 + 3


def test_reranking_orders_the_scores(server):
    scores = [item["score"] for item in ask(server, "/score", queries=QUERY, documents=DOCUMENTS)["data"]]
    paired = ask(server, "/v1/score", data_1=[QUERY] * 2, data_2=DOCUMENTS[:2])["data"]
    assert [item["score"] for item in paired] == pytest.approx(scores[:2], abs=1e-4)
    reply = ask(server, "/v2/rerank", query=QUERY, documents=[{"text": each} for each in DOCUMENTS], top_n=2)
    assert reply["model"] == "reranker" and len(reply["results"]) == 2
    assert reply["results"][0] == {"index": 1, "relevance_score": max(scores), "document": {"text": DOCUMENTS[1]}}
    by_cosine = ask(server, "/rerank", model="embedder", query=QUERY, documents=DOCUMENTS, return_documents=False)
    cosine = embed(server, QUERY)[0] @ embed(server, DOCUMENTS[1])[0]
    assert by_cosine["results"][0] == {"index": 1, "relevance_score": pytest.approx(cosine, abs=1e-4)}


def test_classes_are_named(server):
    reply = ask(server, "/classify", input=DOCUMENTS[:2], request_id="mine", user=None)
    raw = ask(server, "/pooling", model="moods", input=DOCUMENTS[:2], use_activation=False)
    assert (reply["id"], reply["model"]) == ("mine", "moods")
    for item, logits in zip(reply["data"], raw["data"], strict=True):
        assert item["probs"] == pytest.approx(torch.tensor(logits["data"]).softmax(0).tolist(), abs=1e-5)
        assert (item["label"], item["num_classes"]) == (["glad", "sad", "cross"][np.argmax(item["probs"])], 3)


@pytest.mark.parametrize(
    ("path", "changes", "param", "message"),
    [
        ("/v1/embeddings", {"input": ["a", ""]}, "input", "input[1] is empty: it needs at least 1"),
        ("/v1/embeddings", {"input": "a " * 300}, "input", "has 302 tokens, and the limit is 256"),
        ("/v1/embeddings", {"input": ["a"] * 1025}, "input", "from 1 to 1,024 items, not 1,025"),
        ("/v1/embeddings", {"input": "a" * 100_001}, "input", "limit of 100,000 characters"),
        ("/v1/embeddings", {"input": [5, 30522]}, "input", "from 0 to 30,521"),
        ("/v1/embeddings", {"input": ["a", 5]}, "input", "must be a string, a list of strings"),
        ("/v1/embeddings", {"input": " ", "add_special_tokens": False}, "input", "at least 1 token"),
        ("/v1/embeddings", {"dimensions": 385}, "dimensions", "from 1 to 384"),
        ("/v1/embeddings", {"truncate_prompt_tokens": 257}, "truncate_prompt_tokens", "limit of 256"),
        ("/v1/embeddings", {"truncate_prompt_tokens": 2}, "truncate_prompt_tokens", "no room"),
        ("/v1/embeddings", {"embed_dtype": "float16"}, "embed_dtype", "needs the encoding_format"),
        ("/v1/embeddings", {"normalize": True}, "normalize", "not supported"),
        ("/v1/embeddings", {"model": "reranker"}, "model", "loaded models that can embed: embedder"),
        ("/rerank", {"model": "tiny"}, "model", "loaded models that can score: reranker, embedder"),
        ("/rerank", {"documents": []}, "documents", "from 1 to 1,024 items, not 0"),
        ("/rerank", {"documents": ["a " * 600]}, "documents", "the limit is 512"),
        ("/rerank", {"query": ""}, "query", "is empty"),
        ("/rerank", {"instruction": "Be kind."}, "instruction", "has no use for instruction"),
        ("/score", {"text_1": ["a", "b"], "text_2": ["c"] * 3}, "text_1", "one for each of the 3"),
        ("/score", {"queries": "a"}, "queries", "exactly one of these pairs"),
        ("/pooling", {"task": "token_classify"}, "model", "no loaded model can token_classify"),
        ("/pooling", {"input": ["a " * 200] * 30}, "input", "the limit is 2,000,000"),
        ("/v2/embed", {"texts": ["a " * 300], "truncate": "NONE"}, "texts", "the limit is 256"),
        ("/v2/embed", {"texts": []}, "texts", "from 1 to 1,024 items"),
        ("/v2/embed", {"input_type": "clustering"}, "input_type", "only query, document"),
        ("/v2/embed", {"output_dimension": 12}, "embedding_types", "a multiple of 8"),
        ("/v2/embed", {"images": ["data:"]}, "images", "not supported"),
    ],
)
def test_a_bad_request_is_told_the_limit_or_the_cause(server, path, changes, param, message):
    error = error_of(server.http.post(path, json=REQUESTS[path] | changes), 400)
    assert message in error["message"] and error["param"] == param


def test_bodies_that_cannot_be_read_and_models_that_cannot_serve(server):
    for body in (b"", b"[]", b'{"input": "\\ud800"}', b"\xff", b"[" * 10_000):
        error_of(server.http.post("/v1/embeddings", content=body), 400)
    assert "8,000,000 bytes" in error_of(server.http.post("/rerank", content=bytes(8_000_001)), 413)["message"]
    unknown = error_of(server.http.post("/v1/embeddings", json={"input": "a", "model": "other"}), 404)
    assert unknown["message"].endswith("can embed: embedder")
    assert "tiny" in post(server, model="embedder").json()["error"]["message"]


def test_every_route_needs_the_key_and_answers_as_documented(server):
    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    assert {result.ok().path for result in schema.include(tag="Text").get_all_operations()} == REQUESTS.keys()
    for path, fields in REQUESTS.items():
        error_of(server.http.post(path, json=fields, headers={"Authorization": "Bearer wrong"}), 401)
        case = schema[path]["POST"].Case(body=fields, media_type="application/json")
        checks = [content_type_conformance, response_schema_conformance]
        assert case.call_and_validate(server.url, headers=server.headers, checks=checks).status_code == 200


def test_transcription_goes_on_during_a_rerank_that_ends_when_its_client_leaves(server):
    alone, body = post(server).json()["text"], json.dumps(MANY).encode()
    address = httpx2.URL(server.url)
    with socket.create_connection((address.host, address.port)) as client:
        head = f"POST /rerank HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {server.api_key}\r\n"
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        wait_for(lambda: server.metrics()["engine_running"])
        assert post(server).json()["text"] == alone and server.metrics()["requests_active"] == 1
    wait_for(server.is_idle)
    wait_for(lambda: "POST /rerank 499" in server.log)
