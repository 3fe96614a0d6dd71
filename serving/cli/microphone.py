"""Recording from a microphone, through miniaudio."""

import queue
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import asr
from asr import InputError, OptionError

CHUNK_MILLISECONDS = 32
STALLED_SECONDS = 5.0  # a working device sends even its silence
NONE_FOUND = "no microphone was found; with - as the source, audio can come from a pipe"


def names() -> list[str]:
    return [device["name"] for device in _devices()]


@contextmanager
def record(wanted: str | None) -> Iterator[Iterator[bytes]]:
    """Open the microphone, and yield its chunks of 16-bit samples. It starts to record when the first is asked for."""
    miniaudio, device_id = _miniaudio(), _choose(_devices(), wanted)
    try:
        with miniaudio.CaptureDevice(
            nchannels=1,
            sample_rate=asr.SAMPLE_RATE,
            buffersize_msec=CHUNK_MILLISECONDS,
            device_id=device_id,
            backends=_backends(),
        ) as device:
            yield _chunks(device)
    except miniaudio.MiniaudioError as error:
        raise InputError(f"the microphone cannot be used ({error.args[0]}); is it allowed, and free?") from None


def _chunks(device: Any) -> Iterator[bytes]:
    recorded: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def receive() -> Generator[None, Any, None]:
        while True:
            recorded.put(bytes((yield)))

    next(receiver := receive())
    device.start(receiver)
    try:
        while True:
            yield recorded.get(timeout=STALLED_SECONDS)
    except queue.Empty:
        raise InputError("the microphone has stopped sending audio") from None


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
        devices = miniaudio.Devices(_backends()).get_captures()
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
