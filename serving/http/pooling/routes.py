"""The routes of text models. They differ only in their fields and their replies."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_args, get_type_hints

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from serving.http import openapi
from serving.http.hangups import first_to_end, hang_up
from serving.http.pooling import fields, replies
from serving.http.pooling.prepared import F, PreparedRequest, prepare
from serving.http.service import TheService
from serving.http.uploads import read_body

MAX_BODY_BYTES = 8 * 10**6  # it is parsed in memory

# Tokenising megabytes takes seconds, which must not come out of the threads that write uploads.
_preparing = ThreadPoolExecutor(2, "sayso-text")

router = APIRouter(tags=["Text"])


def _add(paths: list[str], summary: str, kind: type[F], reply_to: Callable[[PreparedRequest[F]], Any]) -> None:
    """Add routes that take this kind of request. `reply_to` is annotated with the shape of their JSON."""

    def respond(prepared: PreparedRequest[F]) -> Response:
        reply = reply_to(prepared)
        # With many floats, the standard library's JSON is slow, and holds the interpreter's lock all the while.
        return reply if isinstance(reply, Response) else Response(to_json(reply), media_type="application/json")

    async def answer(request: Request, service: TheService) -> Response:
        transcriber = service.transcriber
        with service.place() as place:
            body = await read_body(request, MAX_BODY_BYTES, service.settings)
            prepared = await asyncio.get_running_loop().run_in_executor(_preparing, prepare, kind, body, transcriber)
            place.is_active = lambda: True
            await first_to_end(prepared.run(), hang_up(request.receive))
            return await asyncio.to_thread(respond, prepared)

    # FastAPI cannot work these out, since the body is read here, under a limit.
    sent = openapi.request_body({"application/json": kind.model_json_schema()})
    shape = get_type_hints(reply_to)["return"]
    responses = {200: {"model": shape}, **openapi.errors(400, 404, 408, 413, 429, 503)}
    if Response in get_args(shape):
        responses[200] = {"model": get_args(shape)[0], "content": {replies.BYTES: {}}}
    for path in paths:
        name = path.strip("/").replace("/", "_")
        router.post(path, name=name, summary=summary, responses=responses, openapi_extra=sent)(answer)


_add(["/v1/embeddings"], "Embed texts", fields.EmbeddingFields, replies.embeddings)
_add(["/v2/embed"], "Embed texts, as Cohere does", fields.CohereFields, replies.cohere)
_add(["/classify"], "Classify texts", fields.ClassifyFields, replies.classes)
_add(["/pooling"], "Outputs by text or by token", fields.PoolingFields, replies.pooled)
_add(["/score", "/v1/score"], "Score pairs", fields.ScoreFields, replies.scores)
_add(["/rerank", "/v1/rerank", "/v2/rerank"], "Rank documents", fields.RerankFields, replies.ranking)
