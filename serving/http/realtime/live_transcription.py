"""Transcribing a connection's turns, one part after another, so that their deltas never mix."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from starlette.websockets import WebSocketDisconnect

from asr import SAMPLE_RATE, Notice, Options, Segment, Transcript
from serving.http import replies
from serving.http.errors import as_api_error
from serving.http.realtime.config import Config
from serving.http.realtime.turns import Part
from serving.http.request_log import new_id
from serving.http.service import Service

EVENT = "conversation.item.input_audio_transcription"
TELLING_SECONDS = 2.0  # less speech than this, a "yes" or a cough, tells little of the language
CONTEXT_CHARACTERS = 200

SendEvent = Callable[..., Awaitable[None]]


@dataclass
class Turn:
    id: str = field(default_factory=lambda: new_id("item"))
    segments: list[Segment] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    seconds: float = 0.0
    is_abandoned: bool = False


class _Queued(NamedTuple):
    turn: Turn
    part: Part
    config: Config
    queued_at: float


class _HeardLanguage(NamedTuple):
    code: str
    is_sure: bool


class LiveTranscription:
    def __init__(self, service: Service, send: SendEvent) -> None:
        self._service, self._send = service, send
        self._queue: deque[_Queued] = deque()  # the first is in progress
        self._changed = asyncio.Condition()
        self._heard: dict[str, _HeardLanguage] = {}  # by model, since each knows its own

    @property
    def is_busy(self) -> bool:
        return bool(self._queue)

    async def add(self, turn: Turn, part: Part, config: Config) -> None:
        """Queue a part, and wait until there is room for more. That holds back a client that sends too fast."""
        async with self._changed:
            self._queue.append(_Queued(turn, part, config, time.monotonic()))
            self._changed.notify_all()
            await self._changed.wait_for(self._has_room)

    async def finish(self) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: not self._queue)

    async def run(self) -> None:
        while True:
            async with self._changed:
                await self._changed.wait_for(lambda: self._queue)
            if not self._queue[0].turn.is_abandoned:
                await self._transcribe_part(*self._queue[0])
            async with self._changed:
                self._queue.popleft()
                self._changed.notify_all()

    def _has_room(self) -> bool:
        # A part counts for a second at least, so that their number is bounded too.
        seconds = sum(max(1, len(queued.part.samples) / SAMPLE_RATE) for queued in self._queue)
        return seconds <= self._service.settings.max_buffer_seconds

    async def _transcribe_part(self, turn: Turn, part: Part, config: Config, queued_at: float) -> None:
        try:
            transcript = await self._transcribe(turn, part, config)
        except WebSocketDisconnect:
            raise
        except Exception as error:
            turn.is_abandoned = True
            return await self._send_about(turn, "failed", **as_api_error(error).body)
        self._service.metrics.count(transcript)
        self._note_language(transcript, config)
        turn.warnings += [_later(notice, turn.seconds) for notice in transcript.warnings if notice not in turn.warnings]
        turn.seconds += transcript.duration
        if part.ends_turn:
            await self._complete(turn, config)
            self._service.metrics.turn_seconds.observe(time.monotonic() - queued_at)

    async def _transcribe(self, turn: Turn, part: Part, config: Config) -> Transcript:
        stream, options = self._service.transcriber.stream, self._options_for(turn, part, config)
        said = replies.full_text(turn.segments[-5:])[-CONTEXT_CHARACTERS:]  # so that a sentence goes on across a cut
        audio = part.samples, SAMPLE_RATE
        transcription = await asyncio.to_thread(
            stream, audio, options, model=config.model, priority="live", earlier_text=said
        )
        async with transcription:
            async for segment in transcription:
                delta = replies.added_text(turn.segments[-1] if turn.segments else None, segment)
                turn.segments.append(segment)
                if not turn.is_abandoned:
                    await self._send_about(turn, "delta", delta=delta, **_logprobs([segment], config))
            return await transcription

    def _options_for(self, turn: Turn, part: Part, config: Config) -> Options:
        options, heard = config.options, self._heard.get(config.model)
        is_brief = len(part.samples) < TELLING_SECONDS * SAMPLE_RATE
        if heard and (heard.is_sure or is_brief) and _leaves_language_open(options):
            options = replace(options, language=heard.code)
        return options

    def _note_language(self, transcript: Transcript, config: Config) -> None:
        spoken_seconds = sum(segment.end - segment.start for segment in transcript.segments)
        if spoken_seconds >= TELLING_SECONDS and transcript.language and _leaves_language_open(config.options):
            is_sure = all(notice.code != "uncertain_language" for notice in transcript.warnings)
            self._heard[config.model] = _HeardLanguage(transcript.language, is_sure)

    async def _complete(self, turn: Turn, config: Config) -> None:
        await self._send_about(
            turn,
            "completed",
            transcript=replies.full_text(turn.segments),
            usage=replies.duration_usage(turn.seconds),
            languages=replies.languages(turn.segments),
            warnings=[replies.warning(notice) for notice in turn.warnings],
            **_logprobs(turn.segments, config),
        )

    async def _send_about(self, turn: Turn, kind: str, **fields: Any) -> None:
        await self._send(f"{EVENT}.{kind}", item_id=turn.id, content_index=0, **fields)


def _leaves_language_open(options: Options) -> bool:
    """Whether a heard language may carry over. A client that lists several expects them to alternate."""
    return not (options.language or options.languages)


def _logprobs(segments: list[Segment], config: Config) -> dict[str, Any]:
    return {"logprobs": replies.logprobs(segments)} if config.logprobs else {}


def _later(notice: Notice, seconds: float) -> Notice:
    if notice.start is None:
        return notice
    return replace(notice, start=notice.start + seconds, end=(notice.end or 0) + seconds)
