"""A socket's binary messages as samples: raw audio, or a container such as a browser's WebM."""

import asyncio
import io
import queue
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import BinaryIO, cast

import numpy as np

from asr import read_container
from serving.http.realtime.config import AudioFormat
from serving.http.uploads import RawAudio

Chunk = tuple[np.ndarray, int]  # [channels, samples], and their rate
_G711 = {"mulaw": AudioFormat(type="audio/pcmu"), "alaw": AudioFormat(type="audio/pcma")}


class RawDecoder:
    def __init__(self, raw: RawAudio, keeps_channels: bool) -> None:
        self._raw, self._keeps_channels = raw, keeps_channels
        self._part_frame = b""  # a message may end in the middle of one

    async def decode(self, data: bytes) -> AsyncIterator[Chunk]:
        data = self._part_frame + data
        whole_bytes = len(data) - len(data) % self._raw.frame_bytes
        self._part_frame = data[whole_bytes:]
        if whole_bytes:
            yield await asyncio.to_thread(self._samples, data[:whole_bytes]), self._raw.rate

    def close(self) -> None:
        pass

    def _samples(self, data: bytes) -> np.ndarray:
        if g711 := _G711.get(self._raw.encoding):
            data = g711.decode_g711(data)
        if self._raw.encoding == "linear32":
            samples = np.nan_to_num(np.frombuffer(data, "<f4")).clip(-1, 1)
        else:
            samples = np.frombuffer(data, "<i2").astype(np.float32) / 2**15
        channels = samples.reshape(-1, self._raw.channels).T
        return channels if self._keeps_channels else channels.mean(0, keepdims=True)


class ContainerDecoder:
    """FFmpeg reads and blocks, so it gets a thread, which takes turns with the socket.

    So no samples pile up, and all that a message holds has been decoded before the next one, such as Finalize, is read.
    """

    def __init__(self) -> None:
        self._to_socket: asyncio.Queue[Chunk | Exception | None] = asyncio.Queue()  # None asks for bytes
        self._to_thread: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._unread = io.BytesIO()
        self._has_begun = self._has_ended = self._is_closed = False

    async def decode(self, data: bytes) -> AsyncIterator[Chunk]:
        """Yield the samples that these bytes complete. No bytes are the stream's end."""
        if self._has_begun:
            self._to_thread.put(data)
        elif data:
            self._has_begun, self._unread, self._loop = True, io.BytesIO(data), asyncio.get_running_loop()
            threading.Thread(target=self._run, name="sayso-live-container", daemon=True).start()
        else:
            return
        while item := await self._to_socket.get():
            if isinstance(item, Exception):
                raise item
            yield item
            self._to_thread.put(b"")

    def close(self) -> None:
        self._is_closed = True
        self._to_thread.put(b"")

    # The rest runs on the thread.

    def read(self, size: int) -> bytes:
        if not (data := self._unread.read(size)) and not self._has_ended:
            self._unread = io.BytesIO(self._hand_over(None))
            data = self._unread.read(size)
            self._has_ended = not data
        return data

    def _run(self) -> None:
        try:
            for samples, rate in read_container(cast(BinaryIO, self), "the stream"):
                self._hand_over((samples.clip(-1, 1)[None], rate))
                if self._is_closed:
                    return
        except Exception as error:
            self._hand_over(error)
        while not self._is_closed:  # whatever follows the container's end is dropped
            self._hand_over(None)

    def _hand_over(self, item: Chunk | Exception | None) -> bytes:
        """Pass the turn to the socket, and return the bytes with which it comes back."""
        if not self._is_closed:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._to_socket.put_nowait, item)
            return self._to_thread.get()
        return b""
