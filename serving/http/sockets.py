"""What the WebSocket protocols share: reading a client until it is idle or the server drains, and writing to it."""

import asyncio
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from asr import LiveSession
from serving.http.errors import ApiError
from serving.http.service import Service

POLL_SECONDS = 0.25
DRAIN_GRACE_SECONDS = 1.0  # for audio that was on its way at SIGTERM
NORMAL_CLOSURE = 1000
SERVICE_RESTART = 1012  # the close code on which clients reconnect
MAX_REASON_BYTES = 123


class LiveSocket(ABC):
    def __init__(self, socket: WebSocket, service: Service, sessions: Sequence[LiveSession]) -> None:
        self._socket, self._service, self._sessions = socket, service, sessions
        self._has_all_audio = False  # the client has said so

    @abstractmethod
    async def _answer(self, message: str | bytes) -> None:
        """Act on one of the client's messages."""

    @abstractmethod
    def _has_committed_since(self, moment: float) -> bool:
        """Whether a turn has ended since this time on the monotonic clock."""

    async def _keep_time(self) -> None:  # noqa: B027
        """Send whatever has become due. It runs after each message, and several times a second without any."""

    async def _listen(self) -> None:
        """Answer the client until it goes idle. At its end or a drain, end the audio, and so the events."""
        active_at = time.monotonic()
        while not (self._has_all_audio or self._has_drained()):
            message = await self._next_message()
            if message is not None:
                await self._answer(message)
            await self._keep_time()
            if message is not None or any(live.is_busy for live in self._sessions):
                active_at = time.monotonic()
            elif time.monotonic() - active_at > self._service.settings.idle_seconds:
                return
        for live in self._sessions:
            live.end()
        await asyncio.Future()

    async def _next_message(self) -> str | bytes | None:
        try:
            async with asyncio.timeout(POLL_SECONDS):
                message = await self._socket.receive()
        except TimeoutError:
            return None
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(message["code"])
        return message.get("text") or message.get("bytes") or ""

    def _has_drained(self) -> bool:
        """Whether the server is shutting down, and the speaker has finished or has had time enough to."""
        since = self._service.draining_since
        if since is None:
            return False
        waited_seconds = time.monotonic() - since
        if waited_seconds > self._service.settings.drained_turn_seconds:
            return True
        has_finished = self._has_committed_since(since) or not any(live.is_in_a_turn for live in self._sessions)
        return has_finished and waited_seconds > DRAIN_GRACE_SECONDS

    async def _send_json(self, message: dict[str, Any]) -> None:
        if self._socket.application_state is not WebSocketState.CONNECTED:
            raise WebSocketDisconnect
        try:
            async with asyncio.timeout(self._service.settings.idle_seconds):
                await self._socket.send_text(json.dumps(message))
        except TimeoutError:  # the client reads nothing
            raise WebSocketDisconnect from None

    async def _close(self, code: int, reason: str) -> None:
        # With no error event, which clients take for fatal: after a plain close, they reconnect.
        if self._service.draining_since and not self._has_all_audio:
            code, reason = SERVICE_RESTART, "the server is shutting down"
        await self._socket.close(code, reason.encode()[:MAX_REASON_BYTES].decode(errors="ignore"))


def parse_event(text: str | bytes) -> dict[str, Any]:
    try:
        event = json.loads(text)
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise ApiError(400, "each message must be one JSON object", code="invalid_json")
    return event
