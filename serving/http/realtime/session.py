"""One connection: the client's events in, and the server's out."""

import asyncio
from base64 import b64decode
from contextlib import suppress
from typing import Any

from fastapi import APIRouter
from starlette.websockets import WebSocket, WebSocketDisconnect

from asr import EngineCrashError
from asr.utils import use_threads_of
from serving.http import replies
from serving.http.errors import ApiError, as_api_error
from serving.http.hangups import first_to_end
from serving.http.realtime.config import SessionChange, SessionConfig
from serving.http.realtime.events import EventTranslator
from serving.http.request_log import new_id
from serving.http.service import Service, TheService
from serving.http.sockets import NORMAL_CLOSURE, SERVICE_RESTART, LiveSocket, parse_event
from serving.options import live_defaults

router = APIRouter()


@router.websocket("/v1/realtime")
async def realtime(socket: WebSocket, service: TheService, model: str = "", tentative: bool = False) -> None:
    use_threads_of("live")
    config = SessionConfig.for_model(model, service.transcriber.models, tentative, live_defaults(service.defaults))
    with service.socket(), suppress(WebSocketDisconnect):
        # A browser that offers protocols hangs up unless one of them is chosen.
        await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
        session = await asyncio.to_thread(RealtimeSession, socket, service, config)  # the models may have to load
        await session.run()


class RealtimeSession(LiveSocket):
    def __init__(self, socket: WebSocket, service: Service, config: SessionConfig) -> None:
        self._config = config
        self._id = new_id("sess")
        settings = config.live_settings(service.settings)
        self._live = service.transcriber.live(None, config.options, model=config.model, settings=settings)
        super().__init__(socket, service, [self._live])
        self._translator = EventTranslator(service.metrics, config.tentative)
        self._has_had_audio = False

    async def run(self) -> None:
        await self._send_settings("session.created")
        try:
            with self._live:
                await first_to_end(self._listen(), self._forward_events())
        except EngineCrashError as error:
            as_api_error(error)  # for the log
            return await self._close(SERVICE_RESTART, "the engine has stopped; connect again")
        await self._close(NORMAL_CLOSURE, f"idle for {self._service.settings.idle_seconds} s")

    async def _forward_events(self) -> None:
        async for event in self._live.events_and_failures():
            for kind, fields in self._translator.translate(event):
                await self._send(kind, **fields)

    def _has_committed_since(self, moment: float) -> bool:
        return self._translator.last_committed_at > moment

    async def _answer(self, text: str | bytes) -> None:
        event: dict[str, Any] = {}
        try:
            event = parse_event(text)
            match event.get("type"):
                case "input_audio_buffer.append":
                    await self._append(_parse_audio(event))
                case "input_audio_buffer.commit":
                    await self._commit()
                case "input_audio_buffer.clear":
                    self._clear()
                case "session.update":
                    await self._update(SessionChange.model_validate(event.get("session")))
                case other:
                    known = "session.update, and input_audio_buffer.append, .commit and .clear"
                    message = f"this server transcribes, and takes {known}, not {other!r}"
                    raise ApiError(400, message, param="type", code="unknown_event")
        except (WebSocketDisconnect, EngineCrashError):
            raise
        except Exception as error:
            event_id = event.get("event_id") if isinstance(event.get("event_id"), str) else None
            await self._send("error", error={**as_api_error(error).body["error"], "event_id": event_id})

    async def _append(self, data: bytes) -> None:
        format = self._config.format
        if format.type != "audio/pcm":
            data = await asyncio.to_thread(format.decode_g711, data)
        self._has_had_audio |= bool(data)
        await self._live.afeed(data, format.samples_per_second)

    async def _commit(self) -> None:
        # After any audio, a commit with no turn to end is the client's own voice detector catching up with ours.
        if not (await self._live.acommit() or self._has_had_audio):
            raise ApiError(400, "there is no audio to commit", code="input_audio_buffer_commit_empty")

    def _clear(self) -> None:
        self._has_had_audio = self._translator.previous_item_id is not None or self._live.is_busy
        self._live.clear()

    async def _update(self, change: SessionChange) -> None:
        config, warnings = await asyncio.to_thread(self._config.changed, change, self._service.transcriber.models)
        settings = config.live_settings(self._service.settings)
        await asyncio.to_thread(self._live.update, config.options, model=config.model, settings=settings)
        self._config, self._translator.sends_logprobs = config, config.logprobs
        notices = [*warnings, *self._live.warnings]
        await self._send_settings("session.updated", warnings=list(map(replies.warning, notices)))

    async def _send_settings(self, kind: str, **fields: Any) -> None:
        identity = {"id": self._id, "object": "realtime.transcription_session"}
        await self._send(kind, session=identity | self._config.describe(), **fields)

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._send_json({"type": kind, "event_id": new_id("event"), **fields})


def _parse_audio(event: dict[str, Any]) -> bytes:
    try:
        return b64decode(event["audio"], validate=True)
    except (KeyError, TypeError, ValueError):
        raise ApiError(400, "audio must be text in base64", param="audio", code="invalid_value") from None
