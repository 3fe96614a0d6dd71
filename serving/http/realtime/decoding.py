"""Headerless audio, as it arrives, to 16 kHz samples. FFmpeg does the work, as it does for a file."""

from collections.abc import Iterable

import av
import numpy as np

from asr import SAMPLE_RATE
from serving.http.realtime.config import AudioFormat

CODECS = {"audio/pcm": "pcm_s16le", "audio/pcmu": "pcm_mulaw", "audio/pcma": "pcm_alaw"}


class Decoder:
    _half_sample: bytes  # a message may end in the middle of one

    def __init__(self, format: AudioFormat) -> None:
        codec = av.CodecContext.create(CODECS[format.type], "r")
        assert isinstance(codec, av.AudioCodecContext)
        self._codec = codec
        self._codec.sample_rate, self._codec.layout = format.samples_per_second, av.AudioLayout("mono")
        self._sample_bytes = 2 if format.type == "audio/pcm" else 1
        self.bytes_per_second = format.samples_per_second * self._sample_bytes
        self._restart()

    def decode(self, data: bytes) -> np.ndarray:
        data = self._half_sample + data
        whole = len(data) - len(data) % self._sample_bytes
        self._half_sample = data[whole:]
        return self._resample(self._codec.decode(av.Packet(data[:whole])) if whole else [])

    def flush(self) -> np.ndarray:
        """Return the few samples that the resampler holds back. What follows is decoded as a recording of its own."""
        samples = self._resample([None])
        self._restart()
        return samples

    def _restart(self) -> None:
        self._resampler = av.AudioResampler(format="flt", rate=SAMPLE_RATE, threads=1)
        self._half_sample = b""

    def _resample(self, frames: Iterable[av.AudioFrame | None]) -> np.ndarray:
        converted = [each.to_ndarray()[0] for frame in frames for each in self._resampler.resample(frame) if each]
        return np.concatenate([np.zeros(0, np.float32), *converted])
