"""Home Assistant's Wyoming protocol: an utterance's audio in, decoded as it arrives, and its transcript out."""

import asyncio
import ipaddress
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import TypeVar

import numpy as np
from wyoming.asr import Transcribe, Transcript, TranscriptChunk, TranscriptStart, TranscriptStop
from wyoming.audio import AudioChunk, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info
from wyoming.ping import Ping, Pong

from asr import LiveSession, LiveSettings, ModelInfo, SaysoError
from asr.utils import parse_language, use_threads_of
from serving.http.errors import ApiError, as_api_error, log
from serving.http.service import Service
from serving.http.settings import ServerSettings
from serving.options import for_request, live_defaults

MAX_PART_BYTES = 16 * 2**20  # of an event's data, and of its audio
POLL_SECONDS = 0.25
LINGER_SECONDS = 2.0
SAMPLE_TYPES = {1: "u1", 2: "<i2", 4: "<i4"}  # by width
# Home Assistant sends only a tag that is offered, and a bare zh does not say which characters to write.
CHINESE_TAGS = ("zh-CN", "zh-HK", "zh-TW")

Message = TypeVar("Message", Ping, Transcribe, AudioChunk)


async def start(service: Service, listener: socket.socket) -> asyncio.Server:
    return await asyncio.start_server(partial(_serve, service), sock=listener)


async def _serve(service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    use_threads_of("live")
    connection = WyomingConnection(service, reader, writer)
    try:
        _check_address(writer, service.settings)
        with service.socket():
            await connection.run()
    except (ConnectionError, asyncio.IncompleteReadError, TimeoutError):
        pass  # the client has left, or gone idle
    except Exception as error:
        with suppress(OSError):
            await connection.refuse(as_api_error(error))
    finally:
        writer.close()


def _check_address(writer: asyncio.StreamWriter, settings: ServerSettings) -> None:
    address, networks = ipaddress.ip_address(writer.get_extra_info("peername")[0]), settings.wyoming_networks
    if networks and not any(address in network for network in networks):
        log.warning("warning: Wyoming refused %s, which is not in --wyoming-clients", address)
        raise ApiError(403, f"{address} is not among the server's --wyoming-clients", code="client_not_allowed")


class _BoundedReader:
    """Refuses a part that is too large. The library would read as much as an event's header claims."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.has_read = False

    async def readline(self) -> bytes:
        self.has_read = True  # also if the line proves too long
        line = await self._reader.readline()
        self.has_read = bool(line)
        return line

    async def readexactly(self, count: int) -> bytes:
        if count > MAX_PART_BYTES:
            raise ApiError(413, f"an event may have at most {MAX_PART_BYTES // 2**20} MiB", code="too_large")
        return await self._reader.readexactly(count)


class WyomingConnection:
    def __init__(self, service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._service, self._reader, self._writer = service, reader, writer
        self._asked = Transcribe()
        self._live: LiveSession | None = None  # during an utterance
        self._replying: asyncio.Task[None] | None = None

    async def run(self) -> None:
        try:
            while event := await self._next_event():
                await self._answer(event)
        except SaysoError:
            if self._replying and self._live and self._live.has_ended:
                await self._replying  # a decode has failed, and this raises the cause
            raise
        finally:
            await self._abandon_utterance()

    async def refuse(self, error: ApiError) -> None:
        """Send an error, and read on for a while: closing with audio unread would reset the connection, and lose it."""
        async with asyncio.timeout(LINGER_SECONDS):
            await self._send(Error(str(error), error.code))
            self._writer.write_eof()
            while await self._reader.read(2**16):
                pass

    async def _next_event(self) -> Event | None:
        """Return None once the client has left, or the server drains. An utterance that outlasts that is stopped."""
        reader = _BoundedReader(self._reader)
        reading = asyncio.create_task(async_read_event(reader))  # type: ignore[arg-type]
        try:
            async with asyncio.timeout(self._service.settings.idle_seconds):
                while not reading.done():
                    if self._has_drained():
                        return AudioStop().event() if self._live else None
                    await asyncio.wait([reading], timeout=POLL_SECONDS)
            event = reading.result()
        except (AttributeError, KeyError, TypeError, RecursionError):
            event = None
        finally:
            reading.cancel()
        if event is None and reader.has_read:
            raise ApiError(400, "that is not a Wyoming event", code="invalid_event")
        return event

    def _has_drained(self) -> bool:
        since, allowed_seconds = self._service.draining_since, self._service.settings.drained_turn_seconds
        return since is not None and (not self._live or time.monotonic() - since > allowed_seconds)

    async def _answer(self, event: Event) -> None:
        """Events of other types are passed over, as the protocol asks."""
        match event.type:
            case "describe":
                await self._send(_info(list(self._service.transcriber.models.values())))
            case "ping":
                await self._send(Pong(_parse(Ping, event).text))
            case "transcribe":
                self._asked = _parse(Transcribe, event)
            case "audio-start":
                await self._abandon_utterance()
                await self._utterance()
            case "audio-chunk":
                chunk = _parse(AudioChunk, event)
                await (await self._utterance()).afeed(_samples(chunk), chunk.rate)
            case "audio-stop":
                (await self._utterance()).end()
                assert self._replying
                await self._replying
                self._live, self._replying, self._asked = None, None, Transcribe()
        if self._replying and self._replying.done():
            self._replying.result()

    async def _utterance(self) -> LiveSession:
        """Return the session of the utterance in progress, which begins if there is none."""
        if self._live is None:
            asked, transcriber = self._asked, self._service.transcriber
            hotwords = (*(asked.transcript_names or ()), *(asked.transcript_terms or ()))
            given = {name: value for name, value in (("language", asked.language), ("hotwords", hotwords)) if value}
            options, _ = for_request(live_defaults(self._service.defaults), given)
            model = asked.name or _model_for(options.language, transcriber.models.values())
            settings = LiveSettings(detect_turns=False, max_buffer_seconds=self._service.settings.max_buffer_seconds)
            self._live = await asyncio.to_thread(transcriber.live, None, options, model=model, settings=settings)
            self._replying = asyncio.create_task(self._reply(self._live))
        return self._live

    async def _abandon_utterance(self) -> None:
        if self._live and self._replying:
            self._live.close()
            self._replying.cancel()
            await asyncio.gather(self._replying, return_exceptions=True)
        self._live = self._replying = None

    async def _reply(self, live: LiveSession) -> None:
        await self._send(TranscriptStart(language=self._asked.language))
        text, language = "", self._asked.language
        async for event in live:
            if event.type == "final":
                text += event.text
            elif event.type == "tentative":
                await self._send(TranscriptChunk((text + event.text).strip()))
            elif event.transcript:
                self._service.metrics.count(event.transcript)
                language = event.transcript.language
        await self._send(Transcript(text.strip(), language=language))
        await self._send(TranscriptStop())

    async def _send(self, message: Eventable) -> None:
        async with asyncio.timeout(self._service.settings.idle_seconds):
            await async_write_event(message.event(), self._writer)


def _parse(kind: type[Message], event: Event) -> Message:
    try:
        return kind.from_event(event)
    except (AttributeError, KeyError, TypeError) as error:
        raise ApiError(400, f"{event.type} lacks a field, or has a wrong one: {error}", code="invalid_event") from None


def _samples(chunk: AudioChunk) -> np.ndarray:
    """Return [channels, samples]."""
    try:
        return np.frombuffer(chunk.audio, SAMPLE_TYPES[chunk.width]).reshape(-1, chunk.channels).T
    except (KeyError, TypeError, ValueError):
        raise ApiError(
            400, "audio must be whole frames of PCM with a width of 1, 2 or 4", code="invalid_audio"
        ) from None


def _model_for(language: str | None, models: Iterable[ModelInfo]) -> str | None:
    """Return the first model that knows the language. Home Assistant offers all models' languages, and names none."""
    code = parse_language(language).code if language else None
    return next((model.name for model in models if code in model.languages), None)


def _info(models: list[ModelInfo]) -> Info:
    def describe(model: ModelInfo) -> AsrModel:
        languages = [*model.languages, *(CHINESE_TAGS if "zh" in model.languages else ())]
        return AsrModel(model.name, Attribution(model.name, ""), True, model.name, None, languages)

    program = AsrProgram(
        name="sayso",
        attribution=Attribution("Sayso", ""),
        installed=True,
        description="Sayso speech to text",
        version=version("sayso"),
        models=list(map(describe, models)),
        supports_transcript_streaming=True,
    )
    return Info(asr=[program])
