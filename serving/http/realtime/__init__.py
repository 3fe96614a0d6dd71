"""Live transcription over a WebSocket, in OpenAI's realtime protocol."""
