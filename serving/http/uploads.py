"""A request's file, written to disk as it arrives, and the fields beside it."""

import asyncio
import json
import os
import struct
import tempfile
import threading
from base64 import b64decode
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, BinaryIO, NamedTuple

from fastapi import Depends
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import HTTPConnection, Request

from asr.utils import remove_file
from serving.http.errors import ApiError
from serving.http.service import Place, TheService
from serving.http.settings import ServerSettings

MAX_PARTS = 2000
MAX_FIELD_BYTES = 2 * 10**6  # all fields together; they stay in memory
MAX_JSON_BYTES = 40 * 10**6  # JSON is parsed in memory, one body at a time
HELD_BYTES = 10**6  # parsed in one go, since each visit to a thread costs more than its parsing
MAX_NAME_CHARACTERS = 200
G711_SUFFIXES = {
    **dict.fromkeys(("audio/basic", "audio/pcmu", "audio/mulaw", "audio/x-mulaw", "audio/ulaw"), ".ul"),
    **dict.fromkeys(("audio/pcma", "audio/alaw", "audio/x-alaw", "audio/x-alaw-basic"), ".al"),
}
# These have a limit each, in bytes: a text to align, and known speakers' clips as data URLs.
LARGE_FIELDS = {"text": 20 * 10**6, "known_speaker_references": 20 * 10**6}

# By Deepgram's names: WAV's code for the encoding, and the bytes of a sample.
RAW_ENCODINGS = {"linear16": (1, 2), "linear32": (3, 4), "alaw": (6, 1), "mulaw": (7, 1)}
UNKNOWN_LENGTH = 2**32 - 1

_parsing_json = threading.Lock()


class RawAudio(NamedTuple):
    """What a client says of samples that have no header."""

    encoding: str
    rate: int
    channels: int = 1

    @property
    def frame_bytes(self) -> int:
        return self.channels * RAW_ENCODINGS[self.encoding][1]

    @property
    def wav_header(self) -> bytes:
        code, sample_bytes = RAW_ENCODINGS[self.encoding]
        layout = code, self.channels, self.rate, self.rate * self.frame_bytes, self.frame_bytes, 8 * sample_bytes
        chunks = b"RIFF", UNKNOWN_LENGTH, b"WAVEfmt ", 16, *layout, b"data", UNKNOWN_LENGTH
        return struct.pack("<4sI8sIHHIIHH4sI", *chunks)


@dataclass(frozen=True)
class BodyShape:
    """Where a protocol puts the audio."""

    file_part: str | None = "file"  # of a form. With None, the body is the file
    url_field: str | None = None  # may name the audio instead
    raw: RawAudio | None = None


@dataclass
class Upload:
    """`fields` are named without their brackets. One that had them, or was repeated, is a list."""

    path: Path
    filename: str = "file"
    media_type: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    place: Place = field(default_factory=Place)  # in the queue
    url: str | None = None  # of the audio, if that is still to be fetched
    raw: RawAudio | None = None

    @property
    def name(self) -> str:
        """What messages call it. Only a suffix can tell the decoder that audio is headerless G.711."""
        suffix = G711_SUFFIXES.get(self.media_type, "")
        return self.filename.removesuffix(suffix) + suffix

    def write_audio(self, file: BinaryIO, data: bytes) -> None:
        """Add to the file. Raw samples get a header, and are then a file like any other."""
        if self.raw and data and not file.tell() and not data.startswith(b"RIFF"):
            file.write(self.raw.wav_header)
        file.write(data)


@asynccontextmanager
async def spool(
    request: Request, max_bytes: int, idle_seconds: float | None = None, shape: BodyShape | None = None
) -> AsyncIterator[Upload]:
    """Read a multipart form, JSON or a bare file. The file is deleted at the end, unless it has been moved."""
    shape = shape or BodyShape()
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    is_json = media_type.lower() == b"application/json"
    is_form = bool(shape.file_part) and not is_json
    if is_form and not (media_type.lower() == b"multipart/form-data" and parameters.get(b"boundary")):
        message = f"send the file as multipart/form-data, in a part named {shape.file_part}"
        raise ApiError(400, message, param=shape.file_part)
    descriptor, path = tempfile.mkstemp(prefix="sayso-upload-")
    upload = Upload(Path(path), media_type=media_type.decode("latin-1").lower(), raw=shape.raw)
    try:
        with os.fdopen(descriptor, "w+b") as file:
            form = _FormReader(upload, file, parameters[b"boundary"], shape) if is_form else None
            write = form.parser.write if form else file.write if is_json else partial(upload.write_audio, file)
            limit = min(max_bytes, MAX_JSON_BYTES) if is_json else max_bytes
            held = bytearray()

            def finish() -> None:
                write(bytes(held))
                if form:
                    form.check_whole()
                elif is_json:
                    _unpack_json(upload, file, shape)

            async for chunk in _body_chunks(request, limit, idle_seconds):
                held += chunk
                if len(held) >= HELD_BYTES:
                    await asyncio.to_thread(write, bytes(held))
                    held.clear()
            await asyncio.to_thread(finish)
        yield upload
    except FormParserError:
        raise ApiError(400, "the multipart form is malformed") from None
    finally:
        await asyncio.shield(asyncio.to_thread(remove_file, upload.path))  # gigabytes take a while


def upload_in(shape_of: Callable[..., Awaitable[BodyShape]]) -> Any:
    """Return a route's dependency. The file and the place last until the reply is sent, which outlives the route."""

    async def upload_of(
        request: Request, service: TheService, shape: Annotated[BodyShape, Depends(shape_of)]
    ) -> AsyncIterator[Upload]:
        settings = service.settings
        with service.place() as place:
            async with spool(request, settings.max_upload_bytes, settings.idle_seconds, shape) as upload:
                upload.place = place
                yield upload

    return Depends(upload_of)


async def _plain_form() -> BodyShape:
    return BodyShape()


TheUpload = Annotated[Upload, upload_in(_plain_form)]


def query_fields(connection: HTTPConnection) -> dict[str, Any]:
    """Return a query as a form's fields are: one that is repeated is a list."""
    fields: dict[str, list[str]] = {}
    for name, value in connection.query_params.multi_items():
        fields.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in fields.items()}


async def read_body(request: Request, max_bytes: int, settings: ServerSettings) -> bytes:
    """Return a whole body, for a route that parses it in memory."""
    chunks = _body_chunks(request, min(max_bytes, settings.max_upload_bytes), settings.idle_seconds)
    return b"".join([chunk async for chunk in chunks])


async def _body_chunks(request: Request, max_bytes: int, idle_seconds: float | None) -> AsyncIterator[bytes]:
    """Yield a request's body as it arrives. One that is too large gets 413, and one that stalls 408."""
    too_large = ApiError(
        413, f"the request is larger than the limit of {max_bytes:,} bytes", param="file", code="file_too_large"
    )
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    stream, received_bytes = request.stream(), 0
    try:
        while chunk := await asyncio.wait_for(anext(stream, b""), idle_seconds):
            if (received_bytes := received_bytes + len(chunk)) > max_bytes:
                raise too_large
            yield chunk
    except TimeoutError:
        raise ApiError(408, f"the upload stalled for {idle_seconds} s", headers={"Connection": "close"}) from None


def _printable(filename: str) -> str:
    return "".join(filter(str.isprintable, filename[-MAX_NAME_CHARACTERS:])) or "file"


class _FormReader:
    """Starlette's own reader gives a file no path, and takes one that has no file name for text."""

    def __init__(self, upload: Upload, file: BinaryIO, boundary: bytes, shape: BodyShape) -> None:
        self._upload, self._file, self._shape = upload, file, shape
        self._headers: dict[bytes, bytes] = {}
        self._header_name, self._header_value, self._value = bytearray(), bytearray(), bytearray()
        self._part_name, self._is_list_item = "", False
        self._parts = self._field_bytes = 0
        self._large_field_bytes = dict.fromkeys(LARGE_FIELDS, 0)
        self._has_file = self._has_ended = False
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._keep(self._header_name, data[start:end]),
                "on_header_value": lambda data, start, end: self._keep(self._header_value, data[start:end]),
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._take_data,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def check_whole(self) -> None:
        if not self._has_ended:
            raise ApiError(400, "the multipart form ends before its closing boundary")
        if not _take_url(self._upload, self._shape, self._has_file) and not self._has_file:
            part = self._shape.file_part
            raise ApiError(400, f"the form has no part named {part}", param=part, code="missing_required_parameter")

    def _keep(self, buffer: bytearray, data: bytes) -> None:
        self._field_bytes += len(data)
        if self._field_bytes > MAX_FIELD_BYTES:
            raise ApiError(413, f"the fields beside the file may hold at most {MAX_FIELD_BYTES:,} bytes")
        buffer += data

    def _end_header(self) -> None:
        self._headers[bytes(self._header_name).lower()] = bytes(self._header_value)
        self._header_name.clear()
        self._header_value.clear()

    def _begin_part(self) -> None:
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise ApiError(413, f"a form may have at most {MAX_PARTS:,} parts")
        headers, self._headers = self._headers, {}
        _, disposition = parse_options_header(headers.get(b"content-disposition"))
        name = disposition.get(b"name", b"").decode(errors="replace")
        self._part_name, self._is_list_item = name.removesuffix("[]"), name.endswith("[]")
        if self._part_name == self._shape.file_part:
            if self._has_file:
                raise ApiError(400, "send one file in each request", param="file")
            self._has_file = True
            self._upload.filename = _printable(disposition.get(b"filename", b"").decode(errors="replace"))
            self._upload.media_type = parse_options_header(headers.get(b"content-type"))[0].decode("latin-1").lower()

    def _take_data(self, data: bytes, start: int, end: int) -> None:
        if self._part_name == self._shape.file_part:
            self._upload.write_audio(self._file, data[start:end])
        elif limit := LARGE_FIELDS.get(name := self._part_name):
            self._large_field_bytes[name] += end - start
            if self._large_field_bytes[name] > limit:
                raise ApiError(413, f"{name} may have at most {limit:,} bytes", param=name)
            self._value += data[start:end]
        else:
            self._keep(self._value, data[start:end])

    def _end_part(self) -> None:
        fields, name = self._upload.fields, self._part_name
        value = bytes(self._value) if name == "text" else self._value.decode(errors="replace")  # a file may be UTF-16
        self._value.clear()
        if name in fields:
            fields[name] = [*(fields[name] if isinstance(fields[name], list) else [fields[name]]), value]
        elif name != self._shape.file_part:
            fields[name] = [value] if self._is_list_item else value

    def _end(self) -> None:
        self._has_ended = True


def _take_url(upload: Upload, shape: BodyShape, has_file: bool) -> bool:
    """Move the audio's URL out of the fields, and return whether there was one."""
    url = upload.fields.pop(shape.url_field, None) if shape.url_field else None
    if url and (has_file or not isinstance(url, str)):
        raise ApiError(400, f"send either a file or one {shape.url_field}", param=shape.url_field, code="invalid_value")
    upload.url = url or None
    return bool(url)


def _unpack_json(upload: Upload, file: BinaryIO, shape: BodyShape) -> None:
    """Replace a JSON body, which the file holds, with its `input_audio: {data, format}`. The rest are the fields."""
    with _parsing_json:
        file.seek(0)
        try:
            upload.fields = json.load(file)
            if _take_url(upload, shape, "input_audio" in upload.fields):
                return
            audio = upload.fields.pop("input_audio")
            data = b64decode(audio["data"].rpartition(",")[2])  # it may be a data URL
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            ways = [f"its address as {shape.url_field}"] * bool(shape.url_field) + ["base64 as input_audio.data"]
            message = f"a JSON request must be an object that has the audio: {', or '.join(ways)}"
            raise ApiError(400, message, param="input_audio") from None
        file.seek(0)
        file.truncate()
        upload.write_audio(file, data)
    upload.filename = _printable(f"audio.{audio.get('format', 'bin')}")
