"""Recording from a microphone, through miniaudio."""

import logging
import queue
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import asr
from asr import InputError, OptionError

log = logging.getLogger("sayso")

CHUNK_MILLISECONDS = 32
MOST_WAITING_SECONDS = 600  # of audio that the session has no room for yet
STALLED_SECONDS = 5.0  # a working device sends even its silence
MOST_ZERO_SECONDS = 15.0  # at the start. It leaves time to answer the system's question about the microphone
ONLY_ZEROS = "the microphone gives no sound at all: it is muted, or the privacy settings deny it to this terminal"
NONE_FOUND = "no microphone was found; with - as the source, audio can come from a pipe"


def names() -> list[str]:
    return [device["name"] for device in _devices()]


@contextmanager
def record(wanted: str | None) -> Iterator["Recorder"]:
    """Open the microphone."""
    miniaudio, device_id = _miniaudio(), _choose(_devices(), wanted)
    try:
        with miniaudio.CaptureDevice(
            nchannels=1,
            sample_rate=asr.SAMPLE_RATE,
            buffersize_msec=CHUNK_MILLISECONDS,
            device_id=device_id,
            backends=_backends(),
        ) as device:
            # macOS gives zeros to a program that it denies. But so does a loopback device until something plays.
            yield Recorder(device, must_sound=sys.platform == "darwin" and wanted is None)
    except miniaudio.MiniaudioError as error:
        raise InputError(f"the microphone cannot be used ({error.args[0]}); is it allowed, and free?") from None


class Recorder:
    """Iterate for chunks of 16-bit samples. It starts to record when the first is asked for.

    A long start of nothing but zeros is an error if it `must_sound`, and otherwise gets a warning.
    """

    def __init__(self, device: Any, must_sound: bool = False) -> None:
        self._device, self._must_sound = device, must_sound
        self._zero_seconds: float | None = 0.0  # None once there has been a sound or a warning
        self._recorded: queue.SimpleQueue[bytes | InputError | None] = queue.SimpleQueue()
        self._is_stopped = False

    def stop(self, error: InputError | None = None) -> None:
        """End the chunks after those that have been recorded."""
        self._is_stopped = True
        self._recorded.put(error)

    def __iter__(self) -> Iterator[bytes]:
        next(receiver := self._receive())
        self._device.start(receiver)
        try:
            while (item := self._recorded.get(timeout=STALLED_SECONDS)) is not None:
                if isinstance(item, InputError):
                    raise item
                self._check_for_sound(item)
                yield item
        except queue.Empty:
            raise InputError("the microphone has stopped sending audio") from None

    def _check_for_sound(self, chunk: bytes) -> None:
        if self._zero_seconds is None or any(chunk):
            self._zero_seconds = None
            return
        self._zero_seconds += len(chunk) / (2 * asr.SAMPLE_RATE)
        if self._zero_seconds >= MOST_ZERO_SECONDS:
            if self._must_sound:
                raise InputError(ONLY_ZEROS)
            log.warning("So far %s", ONLY_ZEROS)
            self._zero_seconds = None

    def _receive(self) -> Generator[None, Any, None]:
        while not self._is_stopped:
            self._recorded.put(bytes((yield)))
            if self._recorded.qsize() * CHUNK_MILLISECONDS > 1000 * MOST_WAITING_SECONDS:
                self.stop(InputError("recording stopped, since the model cannot keep up; choose a smaller one"))


def _choose(devices: list[dict[str, Any]], wanted: str | None) -> Any:
    if wanted is None:
        return None
    by_number = {str(number): device for number, device in enumerate(devices)}
    by_name = [device for device in devices if wanted.casefold() in device["name"].casefold()]
    exact = [device for device in by_name if device["name"] == wanted]
    matches = [by_number[wanted]] if wanted in by_number else exact[:1] or by_name
    if len(matches) != 1:
        listing = ", ".join(f"{number} ({device['name']})" for number, device in by_number.items())
        raise OptionError(f"{len(matches) or 'no'} microphones match {wanted!r}; there are {listing}", "input_device")
    return matches[0]["id"]


def _devices() -> list[dict[str, Any]]:
    miniaudio = _miniaudio()
    try:
        listing = miniaudio.Devices(_backends())
        listing._get_info = lambda *_: {}  # it opens each device for its formats, so a busy one would fail them all
        devices = listing.get_captures()
    except miniaudio.MiniaudioError:
        devices = []
    if not devices:
        raise InputError(NONE_FOUND)
    return devices


def _backends() -> list[Any]:
    """Return the real ones. With no sound system, miniaudio would otherwise record silence from a device of its own."""
    return [backend for backend in _miniaudio().Backend if backend.name not in ("NULL", "CUSTOM")]


def _miniaudio() -> Any:
    try:
        import miniaudio
    except ImportError:
        raise OptionError("the microphone needs an extra: pip install 'sayso[microphone]'") from None
    return miniaudio
