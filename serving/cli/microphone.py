"""Recording from a microphone, through miniaudio."""

import queue
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import asr
from asr import InputError, OptionError

CHUNK_MILLISECONDS = 32
MOST_WAITING_SECONDS = 600  # of audio that the session has no room for yet
STALLED_SECONDS = 5.0  # a working device sends even its silence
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
            yield Recorder(device)
    except miniaudio.MiniaudioError as error:
        raise InputError(f"the microphone cannot be used ({error.args[0]}); is it allowed, and free?") from None


class Recorder:
    """Iterate for chunks of 16-bit samples. It starts to record when the first is asked for."""

    def __init__(self, device: Any) -> None:
        self._device = device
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
                yield item
        except queue.Empty:
            raise InputError("the microphone has stopped sending audio") from None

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
