"""One connection in Deepgram's live protocol: audio and control messages in, and results out."""

import asyncio
import hashlib
import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from asr import EngineCrashError, InputError, LiveSession, OptionError
from serving.http.access import KEY_SCHEMES
from serving.http.deepgram import replies
from serving.http.deepgram.live_audio import ContainerDecoder, RawDecoder
from serving.http.deepgram.live_results import ChannelResults, Message
from serving.http.deepgram.query import ListenQuery
from serving.http.errors import ApiError, as_api_error
from serving.http.hangups import first_to_end
from serving.http.replies import warnings_header
from serving.http.service import Service
from serving.http.sockets import NORMAL_CLOSURE, SERVICE_RESTART, LiveSocket, parse_event
from serving.http.uploads import RAW_ENCODINGS
from serving.options import live_defaults

POLICY_VIOLATION = 1008
INTERNAL_ERROR = 1011


class ListenSession(LiveSocket):
    def __init__(
        self, socket: WebSocket, service: Service, query: ListenQuery, request_id: str, held: ExitStack
    ) -> None:
        """Raises, before the socket is accepted, for what cannot be served. `held` is to close what is opened."""
        _check_live(query)
        transcriber, raw = service.transcriber, query.raw_audio
        asked = query.as_request(transcriber.models, live_defaults(service.defaults), is_live=True)
        settings = query.live_settings(service.settings)
        sessions = [
            held.enter_context(transcriber.live(None, asked.options, model=asked.model, settings=settings))
            for _ in range(query.live_channels)
        ]
        super().__init__(socket, service, sessions)
        self._query, self._id, self._model = query, request_id, transcriber.models[asked.model]
        self._warnings = asked.warnings + sessions[0].warnings
        metadata = {"request_id": request_id} | replies.model_metadata(self._model)
        self._channels = [
            (live, ChannelResults(query, index, metadata, self._warnings)) for index, live in enumerate(sessions)
        ]
        self._decoder = RawDecoder(raw, query.multichannel) if raw else ContainerDecoder()
        held.callback(self._decoder.close)
        self._digest, self._audio_seconds = hashlib.sha256(), 0.0
        self._committed_at = 0.0  # on the monotonic clock
        self._sending = asyncio.Lock()

    async def run(self) -> None:
        # A browser that offers protocols hangs up unless one of them is chosen.
        protocol = next((each for each in self._socket.scope["subprotocols"] if each in KEY_SCHEMES), None)
        headers = {replies.ID_HEADER: self._id} | warnings_header(self._warnings)
        await self._socket.accept(protocol, [(name.lower().encode(), text.encode()) for name, text in headers.items()])
        try:
            await first_to_end(self._listen(), self._forward_all_events())
        except WebSocketDisconnect:
            raise
        except Exception as error:
            failure = as_api_error(error)
            if isinstance(error, InputError):
                return await self._close(POLICY_VIOLATION, f"DATA-0000 {failure}")
            code = SERVICE_RESTART if isinstance(error, EngineCrashError) else INTERNAL_ERROR
            return await self._close(code, f"NET-0000 {failure}")
        summary = replies.metadata(self._query, self._id, self._model, self._warnings)
        summary |= {"sha256": self._digest.hexdigest(), "duration": round(self._audio_seconds, 3)}
        await self._send([{"type": "Metadata", "channels": len(self._channels), **summary}])
        if self._has_all_audio:
            return await self._close(NORMAL_CLOSURE, "")
        await self._close(INTERNAL_ERROR, f"NET-0001 no audio or KeepAlive for {self._service.settings.idle_seconds} s")

    async def _forward_all_events(self) -> None:
        tasks = [asyncio.create_task(self._forward_events(*channel)) for channel in self._channels]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _forward_events(self, live: LiveSession, results: ChannelResults) -> None:
        committed_at: dict[int, float] = {}  # by turn, until it is transcribed
        async for event in live.events_and_failures():
            if event.error:  # the protocol has no way to say that one turn is lost
                raise event.error
            if event.type == "committed":
                committed_at[event.turn] = self._committed_at = time.monotonic()
            if event.transcript:
                self._service.metrics.count(event.transcript, event.start or 0)
                self._service.metrics.turn_seconds.observe(time.monotonic() - committed_at.pop(event.turn))
            await self._send(results.translate(event))
        await self._send(results.when_idle(self._audio_seconds, is_in_a_turn=False))

    def _has_committed_since(self, moment: float) -> bool:
        return self._committed_at > moment

    async def _keep_time(self) -> None:
        for live, results in self._channels:
            if not live.is_busy:
                await self._send(results.when_idle(self._audio_seconds, live.is_in_a_turn))

    async def _answer(self, message: str | bytes) -> None:
        if isinstance(message, bytes):
            return await self._feed(message)
        try:
            event = parse_event(message) if message else {"type": "CloseStream"}  # as older clients say it
            match event.get("type"):
                case "KeepAlive":
                    pass
                case "Finalize":
                    await self._finalize(event.get("channel"))
                case "CloseStream":
                    await self._feed(b"")
                    self._has_all_audio = True
                case "Configure":
                    await self._send([await self._configure(event)])
                case other:
                    raise ApiError(400, f"the types are KeepAlive, Finalize, CloseStream and Configure, not {other!r}")
        except (ApiError, OptionError) as error:
            fault = {"variant": "SchemaError", "description": str(as_api_error(error)), "message": message[:1000]}
            await self._send([{"type": "Error", **fault}])

    async def _feed(self, data: bytes) -> None:
        self._digest.update(data)
        async for channels, rate in self._decoder.decode(data):
            for live, samples in zip(self._sessions, channels, strict=True):
                await live.afeed(samples, rate)
            self._audio_seconds += channels.shape[1] / rate

    async def _finalize(self, channel: object) -> None:
        if channel not in (None, *range(len(self._channels))):
            raise ApiError(400, f"channel must be from 0 to {len(self._channels) - 1}")
        for index, (live, results) in enumerate(self._channels):
            if channel in (None, index):
                results.finalized_at.append(self._audio_seconds)  # first, since its text may be back at once
                if not await live.acommit() and results.finalized_at:
                    results.finalized_at.pop()
                    results.owes_finalize = True

    async def _configure(self, event: dict[str, Any]) -> Message:
        """Replace the key terms."""
        about, terms, service = {"request_id": self._id}, event.get("keyterms"), self._service
        if event.get("features"):
            failure = {"code": "CONFIGURE_INTERNAL_ERROR", "description": "only keyterms can be changed"}
            return {"type": "ConfigureFailure", **about, **failure}
        if terms is None:
            return {"type": "ConfigureSuccess", **about}
        if not isinstance(terms, list) or not all(isinstance(term, str) for term in terms):
            raise ApiError(400, "keyterms must be a list of texts")

        def update() -> None:
            query = self._query.model_copy(update={"keyterm": terms})
            asked = query.as_request(service.transcriber.models, live_defaults(service.defaults), is_live=True)
            for live in self._sessions:
                live.update(asked.options, model=asked.model, settings=query.live_settings(service.settings))

        await asyncio.to_thread(update)
        return {"type": "ConfigureSuccess", **about, "keyterms": terms}

    async def _send(self, messages: Iterable[Message]) -> None:
        async with self._sending:  # they are made as they are sent, so they stay in order
            for message in messages:
                await self._send_json(message)


def _check_live(query: ListenQuery) -> None:
    if query.callback:
        message = "callback is for recordings: live results come on the socket"
        raise ApiError(400, message, param="callback", code="unsupported_parameter")
    if query.encoding in RAW_ENCODINGS and not query.sample_rate:
        raise ApiError(400, f"encoding={query.encoding} needs sample_rate", param="sample_rate", code="invalid_value")
