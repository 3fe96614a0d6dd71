"""`stream=true`: a transcript as server-sent events."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn

from fastapi.sse import format_sse_event
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from asr import Segment, Transcript, Transcription
from serving.http import replies
from serving.http.errors import as_api_error
from serving.http.hangups import first_to_end, hang_up
from serving.http.transcription_request import TranscriptionRequest

PROGRESS_SECONDS = 1
AUDIO_TOKENS_PER_SECOND = 50  # Whisper's encoder rows. Clients take a stream's usage only in tokens

OnSegment = Callable[[Segment], Awaitable[None]]


class EventStream(Response):
    """Runs `transcribe`, sending each segment that it passes on, and then the transcript that it returns."""

    media_type = "text/event-stream"

    def __init__(
        self,
        asked: TranscriptionRequest,
        transcription: Transcription,
        transcribe: Callable[[OnSegment], Awaitable[Transcript]],
        headers: Mapping[str, str],
        idle_seconds: float,
    ) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({**headers, "Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        self._asked, self._transcribe, self._idle_seconds = asked, transcribe, idle_seconds
        self._transcription = transcription
        self._previous: Segment | None = None
        self._segment_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        try:
            last_event = await first_to_end(self._send_segments(), self._send_progress(), hang_up(receive))
        except ClientDisconnect:
            raise
        except (Exception, asyncio.CancelledError) as error:
            last_event = {"type": "error", **as_api_error(error).body}
        await self._send_event(last_event)
        await send({"type": "http.response.body", "body": b""})

    async def _send_segments(self) -> dict[str, Any]:
        """Send the segments, and return the event that follows them."""
        transcript = await self._transcribe(self._send_segment)
        return await asyncio.to_thread(_done_event, self._asked, transcript)

    async def _send_segment(self, segment: Segment) -> None:
        asked, whole = self._asked, replies.speaker_segment(self._segment_count, segment)
        delta: dict[str, Any] = {"type": "transcript.text.delta", "delta": replies.added_text(self._previous, segment)}
        self._previous, self._segment_count = segment, self._segment_count + 1
        delta |= {"start": segment.start, "end": segment.end}
        if asked.logprobs:
            delta["logprobs"] = replies.logprobs([segment])
        if asked.words:
            delta["words"] = replies.words([segment])
        if asked.response_format == "diarized_json":
            await self._send_event(delta | {"segment_id": whole["id"]})
            await self._send_event(whole)
        else:
            await self._send_event(delta)

    async def _send_progress(self) -> NoReturn:
        """Send progress as comments, which keep the connection open, and which other clients skip."""
        while True:
            progress = {"done": self._transcription.done_seconds, "duration": self._transcription.expected_seconds}
            await self._write(format_sse_event(comment=f"progress {json.dumps(progress)}"))
            await asyncio.sleep(PROGRESS_SECONDS)

    async def _send_event(self, event: Mapping[str, Any]) -> None:
        # As ASCII, since some clients also end a line at U+2028.
        await self._write(format_sse_event(data_str=json.dumps(event)))

    async def _write(self, event: bytes) -> None:
        try:
            async with asyncio.timeout(self._idle_seconds):
                await self._send({"type": "http.response.body", "body": event, "more_body": True})
        except OSError:  # the timeout is one too: a client that never reads would keep its place for ever
            raise ClientDisconnect from None


def _done_event(asked: TranscriptionRequest, transcript: Transcript) -> dict[str, Any]:
    reply = replies.json_reply(asked, transcript)
    heard = round((transcript.duration - asked.options.start) * AUDIO_TOKENS_PER_SECOND)
    written = sum(len(segment.tokens) for segment in transcript.segments)
    usage = {"type": "tokens", "input_tokens": heard, "output_tokens": written, "total_tokens": heard + written}
    return {"type": "transcript.text.done", **reply, "usage": usage | {"seconds": reply["usage"]["seconds"]}}
