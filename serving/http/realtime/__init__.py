"""Live transcription over a WebSocket, in OpenAI's realtime protocol."""

from serving.http.realtime.route import router

__all__ = ["router"]
