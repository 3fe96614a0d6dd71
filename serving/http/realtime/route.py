"""Letting a connection in."""

from contextlib import suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from asr.utils import use_threads_of
from serving.http.defaults import for_live_audio
from serving.http.errors import ApiError
from serving.http.realtime.config import Config
from serving.http.realtime.session import Session
from serving.http.request_queue import overloaded
from serving.http.service import TheService

router = APIRouter()


@router.websocket("/v1/realtime")
async def realtime(socket: WebSocket, service: TheService, model: str = "", tentative: bool = False) -> None:
    use_threads_of("live")
    try:
        config = Config.for_model(model, service.transcriber.models, tentative, for_live_audio(service.defaults))
        if service.queue.sockets >= service.settings.max_sockets:
            raise overloaded(f"the server has its limit of {service.settings.max_sockets} realtime connections")
    except ApiError as refusal:
        return await socket.send_denial_response(refusal.response())
    service.queue.sockets += 1
    try:
        # A browser that offers protocols hangs up unless one of them is chosen.
        await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
        with suppress(WebSocketDisconnect):
            await Session(socket, service, config).run()
    finally:
        service.queue.sockets -= 1
