"""Audio that is still arriving: nothing here waits for more than it must, or seeks."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import BinaryIO

import av
import numpy as np

from asr.audio.arrays import Samples
from asr.audio.channels import mix_down
from asr.audio.resampler import SAMPLE_RATE, to_array
from asr.core.errors import InputError

READ_BYTES = 2**16
# FFmpeg would otherwise study seconds of a stream before it gives any, and believe a WAV header's length.
# No protocol is called "none", so a playlist cannot make it open a file or a URL.
_OPTIONS = {
    "probesize": "4096",
    "analyzeduration": "1",
    "max_probe_packets": "1",
    "ignore_length": "1",
    "protocol_whitelist": "none",
}


class ChunkResampler:
    """Turns the chunks of one stream into 16 kHz mono. The result does not depend on where they were split."""

    def __init__(self) -> None:
        self._rate = SAMPLE_RATE
        self._resampler: av.AudioResampler | None = None

    def convert(self, samples: Samples) -> np.ndarray:
        held_back = self.flush() if samples.rate != self._rate else np.zeros(0, np.float32)
        self._rate, mono = samples.rate, mix_down(samples.as_float())
        if samples.rate != SAMPLE_RATE:
            self._resampler = self._resampler or av.AudioResampler(format="flt", rate=SAMPLE_RATE, threads=1)
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(mono[None]), "flt", "mono")
            frame.sample_rate = samples.rate
            mono = self._resample(frame)
        return np.concatenate([held_back, mono])

    def flush(self) -> np.ndarray:
        """Return the few samples that are held back. What follows is converted as a stream of its own."""
        samples, self._resampler = self._resample(None), None
        return samples

    def _resample(self, frame: av.AudioFrame | None) -> np.ndarray:
        frames = self._resampler.resample(frame) if self._resampler else []
        return np.concatenate([np.zeros(0, np.float32), *(to_array(each)[0] for each in frames if each)])


def read_bytes(file: BinaryIO) -> Iterator[bytes]:
    """Yield whatever has arrived, until the end."""
    read = getattr(file, "read1", file.read)
    while data := read(READ_BYTES):
        yield data


def read_container(file: BinaryIO, name: str) -> Iterator[tuple[np.ndarray, int]]:
    """Yield mono samples with their rate, a packet at a time. Damaged packets are passed over."""
    has_audio = False
    try:
        source = SimpleNamespace(read=getattr(file, "read1", file.read))
        with av.open(source, "r", container_options=_OPTIONS, metadata_errors="replace") as container:
            for frame in _frames(container):
                has_audio = True
                [converted] = av.AudioResampler(format="flt", threads=1).resample(frame)
                layout = [channel.name for channel in frame.layout.channels]
                yield mix_down(to_array(converted), layout), frame.sample_rate
    except av.FFmpegError as error:
        if has_audio:
            raise InputError(f"{name}: cannot be decoded any further ({error.strerror})") from None
    if not has_audio:
        raise InputError(f"{name}: no audio in a format that can be read as it arrives; for raw PCM, give its rate")


def _frames(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    for stream in container.streams.audio[:1]:
        for packet in container.demux(stream):
            try:
                frames = stream.codec_context.decode(packet) if stream.codec_context else []
            except av.InvalidDataError:
                continue
            yield from frames
