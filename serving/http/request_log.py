"""Around every request and socket: its id, its error envelope, its line in the log and its place in the metrics."""

import asyncio
import ipaddress
import logging
import re
import secrets
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serving.http.errors import Envelope, RequestNote, as_api_error, log, request_note
from serving.http.metrics import Metrics

POLLED_ROUTES = ("/health", "/metrics")


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


class Dialect(NamedTuple):
    """How a protocol's errors and ids look. The default is OpenAI's."""

    envelope: Envelope | None = None
    new_id: Callable[[], str] = lambda: new_id("req")


class RequestLog:
    def __init__(self, app: ASGIApp, metrics: Metrics, dialects: Mapping[str, Dialect]) -> None:
        """`dialects` are by path, since a request may be refused before it has a route."""
        self._app, self._metrics, self._dialects = app, metrics, dialects

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        dialect = self._dialects.get(scope["path"].removeprefix(scope.get("root_path", "")), Dialect())
        offered_id = Headers(scope=scope).get("x-request-id", "")
        request_id = offered_id if re.fullmatch(r"[\w.:-]{1,128}", offered_id, re.ASCII) else dialect.new_id()
        started_at, status = time.monotonic(), 0
        note = RequestNote(request_id, dialect.envelope)
        request_note.set(note)

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] in ("http.response.start", "websocket.http.response.start", "websocket.accept"):
                status = message.get("status", HTTPStatus.SWITCHING_PROTOCOLS.value)
                MutableHeaders(scope=message).update({"X-Request-Id": request_id, "X-Content-Type-Options": "nosniff"})
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except (Exception, asyncio.CancelledError) as error:
            failure = as_api_error(error)
            if not status:
                await failure.response()(scope, receive, send_with_id)
            status = failure.status
        finally:
            self._record(scope, note, status, time.monotonic() - started_at)

    def _record(self, scope: Scope, note: RequestNote, status: int, seconds: float) -> None:
        # The route's pattern, and never the URL, which a client may fill with anything, even its key.
        route = getattr(scope.get("route"), "path_format", "other")
        self._metrics.requests.labels(route, status).inc()
        self._metrics.request_seconds.labels(route).observe(seconds)
        fields = {
            "client": _client_address(scope),
            "method": scope.get("method", "GET"),
            "route": route,
            "status": status,
            "seconds": round(seconds, 3),
            "request_id": note.request_id,
            "code": note.failure.logged_code if note.failure else None,
        }
        line = "{client} {method} {route} {status} {seconds:.3f} s {request_id}" + " {code}" * bool(note.failure)
        log.log(_level(route, note), "%s", line.format_map(fields), extra={"fields": fields})


def _level(route: str, note: RequestNote) -> int:
    if route in POLLED_ROUTES:
        return logging.DEBUG
    if note.failure is None:
        return logging.INFO
    return logging.ERROR if note.failure.status >= HTTPStatus.INTERNAL_SERVER_ERROR else logging.WARNING


def _client_address(scope: Scope) -> str:
    """Return an IP address or a dash. Behind a proxy it comes from a header, which may hold anything."""
    host, _ = scope.get("client") or ("", 0)
    try:
        return str(ipaddress.ip_address(host.partition("%")[0]))
    except ValueError:
        return "-"
