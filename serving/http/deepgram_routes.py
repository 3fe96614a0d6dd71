"""Deepgram's /v1/listen: a file or a URL by POST, and live audio by WebSocket."""

import asyncio
import uuid
from contextlib import ExitStack, suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.websockets import WebSocket, WebSocketDisconnect

from asr.utils import use_threads_of
from serving.http import answers, openapi
from serving.http.deepgram import replies
from serving.http.deepgram.query import LISTEN, ListenQuery
from serving.http.deepgram.session import ListenSession
from serving.http.errors import request_note
from serving.http.request_log import Dialect
from serving.http.service import TheService
from serving.http.uploads import BodyShape, Upload, query_fields, upload_in

PATHS = (LISTEN,)
DIALECT = Dialect(replies.error_response, lambda: str(uuid.uuid4()))

_URL = {"type": "object", "required": ["url"], "properties": {"url": {"type": "string"}}}
_PARAMETERS: list[dict[str, Any]] = [
    {"name": name, "in": "query", "schema": schema}
    for name, schema in ListenQuery.model_json_schema()["properties"].items()
]
_REQUEST = openapi.request_body({"application/octet-stream": openapi.FILE, "application/json": _URL})

router = APIRouter(tags=["Other protocols"], responses=openapi.other_protocol(replies.DeepgramError))


async def _query_of(connection: HTTPConnection) -> ListenQuery:
    return ListenQuery.model_validate(query_fields(connection))


TheQuery = Annotated[ListenQuery, Depends(_query_of)]


async def _shape(query: TheQuery) -> BodyShape:
    return BodyShape(file_part=None, url_field="url", raw=query.raw_audio)


@router.post(LISTEN, openapi_extra=_REQUEST | {"parameters": _PARAMETERS})
async def listen(
    request: Request, service: TheService, query: TheQuery, upload: Annotated[Upload, upload_in(_shape)]
) -> Response:
    """Transcribe a file or a URL, as Deepgram does."""
    parse = partial(query.as_request, service.transcriber.models, service.defaults)
    if query.callback:
        body = {"query": query.model_dump(exclude_unset=True, exclude={"callback"})}
        batch = await answers.submit_job(service, upload, parse, LISTEN, body, query.callback, query.callback_method)
        return JSONResponse({"request_id": replies.job_id(batch.id)})
    work, request_id = await answers.begin(request, service, upload, parse), _request_id()
    return work.reply(partial(replies.recording_reply, query, request_id), headers={replies.ID_HEADER: request_id})


@router.websocket(LISTEN)
async def listen_live(socket: WebSocket, service: TheService, query: TheQuery) -> None:
    use_threads_of("live")
    with ExitStack() as held, suppress(WebSocketDisconnect):
        for _ in range(query.live_channels):
            held.enter_context(service.socket())
        # On a thread, since the models may have to load.
        session = await asyncio.to_thread(ListenSession, socket, service, query, _request_id(), held)
        await session.run()


def _request_id() -> str:
    note = request_note.get()
    assert note
    return note.request_id
