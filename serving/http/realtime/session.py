"""One connection: the client's events in, and the server's out."""

import asyncio
import json
import time
from base64 import b64decode
from collections.abc import Iterable
from typing import Any

import numpy as np
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from serving.http import replies
from serving.http.errors import ApiError, as_api_error
from serving.http.hangups import first_to_end
from serving.http.realtime.config import Config, SessionChange
from serving.http.realtime.decoding import Decoder
from serving.http.realtime.live_transcription import LiveTranscription, Turn
from serving.http.realtime.turns import LiveEvent, Part, SpeechStarted, SpeechStopped, TurnCutter
from serving.http.request_log import new_id
from serving.http.service import Service

POLL_SECONDS = 0.25
DRAIN_GRACE_SECONDS = 1.0  # for audio that was on its way at SIGTERM
LONGEST_DRAINED_TURN_SECONDS = 30.0
SERVICE_RESTART = 1012  # the close code on which clients reconnect


class Session:
    def __init__(self, socket: WebSocket, service: Service, config: Config) -> None:
        self._socket, self._service, self._config = socket, service, config
        self._id = new_id("sess")
        self._decoder = Decoder(config.format)
        self._cutter = TurnCutter(config.vad)
        self._transcription = LiveTranscription(service, self._send)
        self._turn = Turn()
        self._previous_turn_id: str | None = None
        self._turn_ended_at = 0.0

    async def run(self) -> None:
        await self._send_settings("session.created")
        await first_to_end(self._listen(), self._transcription.run())
        # With no error event, which clients take for fatal: after a plain close, they reconnect.
        if self._service.draining_since:
            await self._socket.close(SERVICE_RESTART, "the server is shutting down")
        else:
            await self._socket.close(reason=f"idle for {self._service.settings.idle_seconds} s")

    async def _listen(self) -> None:
        """Answer the client until it has gone idle, or until the server drains and the last turn is transcribed."""
        active_at = time.monotonic()
        while not self._has_drained():
            message = await self._next_message()
            if message is not None:
                await self._answer(message)
            if message is not None or self._transcription.is_busy:
                active_at = time.monotonic()
            elif time.monotonic() - active_at > self._service.settings.idle_seconds:
                return
        if self._cutter.is_in_a_turn:
            await self._commit()
        await self._transcription.finish()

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
        if waited_seconds > min(LONGEST_DRAINED_TURN_SECONDS, self._service.settings.drain_seconds / 2):
            return True
        has_finished = self._turn_ended_at > since or not self._cutter.is_in_a_turn
        return has_finished and waited_seconds > DRAIN_GRACE_SECONDS

    async def _answer(self, text: str | bytes) -> None:
        event: dict[str, Any] = {}
        try:
            event = _parse_event(text)
            match event.get("type"):
                case "input_audio_buffer.append":
                    await self._append(_parse_audio(event))
                case "input_audio_buffer.commit":
                    await self._commit()
                case "input_audio_buffer.clear":
                    await self._clear()
                case "session.update":
                    await self._update(SessionChange.model_validate(event.get("session")))
                case other:
                    known = "session.update, and input_audio_buffer.append, .commit and .clear"
                    message = f"this server transcribes, and takes {known}, not {other!r}"
                    raise ApiError(400, message, param="type", code="unknown_event")
        except WebSocketDisconnect:
            raise
        except Exception as error:
            event_id = event.get("event_id") if isinstance(event.get("event_id"), str) else None
            await self._send("error", error={**as_api_error(error).body["error"], "event_id": event_id})

    async def _append(self, data: bytes) -> None:
        def hear(piece: bytes) -> list[LiveEvent]:
            return self._cutter.add(self._decoder.decode(piece))

        step = self._decoder.bytes_per_second  # one message can hold minutes, more than may be buffered
        for start in range(0, len(data), step):
            await self._announce(await asyncio.to_thread(hear, data[start : start + step]))

    async def _commit(self) -> None:
        await self._flush_decoder()
        if self._cutter.follows_automatic_commit:
            return  # the client's own voice detector has ended the same turn
        if not self._cutter.is_empty:
            await self._announce(self._cutter.commit())
        elif self._previous_turn_id is None:  # later, it is LiveKit's detector catching up with audio already committed
            raise ApiError(400, "there is no audio to commit", code="input_audio_buffer_commit_empty")

    async def _clear(self) -> None:
        self._turn.is_abandoned, self._turn = True, Turn()
        await asyncio.to_thread(self._cutter.add, self._decoder.flush())  # it counts on the clock
        self._cutter.clear()
        await self._send("input_audio_buffer.cleared")

    async def _update(self, change: SessionChange) -> None:
        transcriber = self._service.transcriber
        config, warnings = await asyncio.to_thread(self._config.changed, change, transcriber.models)
        # Never started: it only has the model refuse now what it would refuse at the first turn.
        trial = await asyncio.to_thread(transcriber.stream, np.zeros(0), config.options, model=config.model)
        if config.format != self._config.format:
            await self._flush_decoder()
            self._decoder = Decoder(config.format)
        self._config, self._cutter.vad = config, config.vad
        await self._send_settings("session.updated", warnings=[*map(replies.warning, [*warnings, *trial.warnings])])

    async def _flush_decoder(self) -> None:
        await self._announce(await asyncio.to_thread(self._cutter.add, self._decoder.flush()))

    async def _announce(self, events: Iterable[LiveEvent]) -> None:
        for event in events:
            turn = self._turn
            match event:
                case SpeechStarted(ms):
                    await self._send("input_audio_buffer.speech_started", item_id=turn.id, audio_start_ms=ms)
                case SpeechStopped(ms):
                    await self._send("input_audio_buffer.speech_stopped", item_id=turn.id, audio_end_ms=ms)
                case Part():
                    if event.ends_turn:
                        await self._close_turn()
                    await self._transcription.add(turn, event, self._config)

    async def _close_turn(self) -> None:
        turn_id, previous_id = self._turn.id, self._previous_turn_id
        self._turn, self._previous_turn_id = Turn(), turn_id
        self._turn_ended_at = time.monotonic()
        item = {"id": turn_id, "object": "realtime.item", "type": "message", "status": "completed", "role": "user"}
        content = [{"type": "input_audio", "transcript": None}]
        await self._send("input_audio_buffer.committed", item_id=turn_id, previous_item_id=previous_id)
        for kind in ("conversation.item.added", "conversation.item.done"):
            await self._send(kind, item=item | {"content": content}, previous_item_id=previous_id)

    async def _send_settings(self, kind: str, **fields: Any) -> None:
        identity = {"id": self._id, "object": "realtime.transcription_session"}
        await self._send(kind, session=identity | self._config.describe(), **fields)

    async def _send(self, kind: str, **fields: Any) -> None:
        if self._socket.application_state is not WebSocketState.CONNECTED:
            raise WebSocketDisconnect
        try:
            async with asyncio.timeout(self._service.settings.idle_seconds):
                await self._socket.send_text(json.dumps({"type": kind, "event_id": new_id("event"), **fields}))
        except TimeoutError:  # the client reads nothing
            raise WebSocketDisconnect from None


def _parse_event(text: str | bytes) -> dict[str, Any]:
    try:
        event = json.loads(text)
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise ApiError(400, "each message must be one JSON object", code="invalid_json")
    return event


def _parse_audio(event: dict[str, Any]) -> bytes:
    try:
        return b64decode(event["audio"], validate=True)
    except (KeyError, TypeError, ValueError):
        raise ApiError(400, "audio must be text in base64", param="audio", code="invalid_value") from None
