"""A live session's events, as those of OpenAI's protocol."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from asr import LiveEvent, Notice, Segment, Transcript
from serving.http import replies
from serving.http.errors import as_api_error
from serving.http.metrics import Metrics
from serving.http.request_log import new_id

BUFFER = "input_audio_buffer"
TRANSCRIPTION = "conversation.item.input_audio_transcription"
TENTATIVE = "sayso.transcription.tentative"

ServerEvent = tuple[str, dict[str, Any]]  # its type, and its other fields


class EventTranslator:
    def __init__(self, metrics: Metrics, sends_tentative: bool) -> None:
        self.sends_logprobs = False
        self.previous_item_id: str | None = None
        self.last_committed_at = 0.0  # on the monotonic clock
        self._metrics, self._sends_tentative = metrics, sends_tentative
        self._id_prefix = new_id("item")
        self._committed_at: dict[int, float] = {}  # by turn, until it is transcribed
        self._turn_with_text: int | None = None

    def translate(self, event: LiveEvent) -> Iterator[ServerEvent]:
        item_id = f"{self._id_prefix}{event.turn:x}"
        about = {"item_id": item_id, "content_index": 0}
        text = event.text if event.turn == self._turn_with_text else event.text.lstrip()
        match event:
            case LiveEvent("speech_started", start=float(start)):
                yield f"{BUFFER}.speech_started", {"item_id": item_id, "audio_start_ms": round(start * 1000)}
            case LiveEvent("speech_stopped", end=float(end)):
                yield f"{BUFFER}.speech_stopped", {"item_id": item_id, "audio_end_ms": round(end * 1000)}
            case LiveEvent("committed"):
                self._committed_at[event.turn] = self.last_committed_at = time.monotonic()
                yield from self._committed(item_id)
            case LiveEvent("cleared"):
                yield f"{BUFFER}.cleared", {}
            case LiveEvent("tentative") if self._sends_tentative:
                yield TENTATIVE, {"item_id": item_id, "text": text}
            case LiveEvent("final", segment=Segment() as segment):
                self._turn_with_text = event.turn
                yield f"{TRANSCRIPTION}.delta", about | {"delta": text} | self._logprobs([segment])
            case LiveEvent("completed", start=float(start), transcript=Transcript() as transcript):
                self._metrics.count(transcript, start)
                self._metrics.turn_seconds.observe(time.monotonic() - self._committed_at.pop(event.turn))
                yield f"{TRANSCRIPTION}.completed", about | self._completed(transcript, start)
            case LiveEvent("failed", error=Exception() as error):
                self._committed_at.pop(event.turn, None)
                yield f"{TRANSCRIPTION}.failed", about | dict(as_api_error(error).body)

    def _committed(self, item_id: str) -> Iterator[ServerEvent]:
        previous, self.previous_item_id = {"previous_item_id": self.previous_item_id}, item_id
        item = {"id": item_id, "object": "realtime.item", "type": "message", "status": "completed", "role": "user"}
        content = [{"type": "input_audio", "transcript": None}]
        yield f"{BUFFER}.committed", {"item_id": item_id, **previous}
        for kind in ("conversation.item.added", "conversation.item.done"):
            yield kind, {"item": item | {"content": content}, **previous}

    def _completed(self, transcript: Transcript, start: float) -> dict[str, Any]:
        return {
            "transcript": transcript.text,
            "usage": replies.duration_usage(round(transcript.duration - start, 3)),
            "languages": replies.languages(transcript.segments),
            "warnings": [replies.warning(_since(start, notice)) for notice in transcript.warnings],
            **self._logprobs(transcript.segments),
        }

    def _logprobs(self, segments: Sequence[Segment]) -> dict[str, Any]:
        return {"logprobs": replies.logprobs(segments)} if self.sends_logprobs else {}


def _since(seconds: float, notice: Notice) -> Notice:
    if notice.start is None:
        return notice
    return replace(notice, start=round(notice.start - seconds, 3), end=round((notice.end or 0) - seconds, 3))
