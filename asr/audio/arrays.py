"""Samples in memory, in the forms that NumPy, torch, soundfile, SciPy and Hugging Face hand them over."""

import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import av
import numpy as np

from asr.audio.media import PLAUSIBLE_RATES
from asr.audio.resampler import MAX_AMPLITUDE, SAMPLE_RATE, resample
from asr.core.errors import InputError, OptionError

MAX_CHANNELS = 64
FULL_SCALES = {"int16": 2**15, "int32": 2**31, "uint8": 2**7}


@dataclass(frozen=True)
class Samples:
    array: np.ndarray  # [channels, samples], float or one of FULL_SCALES
    given_rate: int | None
    full_scale: float

    @property
    def rate(self) -> int:
        return self.given_rate or SAMPLE_RATE

    @property
    def seconds(self) -> float:
        return self.array.shape[1] / self.rate

    def part(self, first: int, stop: int) -> "Samples":
        return replace(self, array=self.array[:, first:stop])

    def as_float(self) -> np.ndarray:
        """Return float32 from -1 to 1, [channels, samples]."""
        zero = self.full_scale if self.array.dtype == np.uint8 else 0
        return (self.array.astype(np.float32) - zero) / self.full_scale

    def at_16_khz(self) -> Iterator[np.ndarray]:
        """Yield float32 arrays, [channels, samples]."""
        return self._by_second() if self.rate == SAMPLE_RATE else resample(self._frames(), {})

    def _by_second(self) -> Iterator[np.ndarray]:
        for first in range(0, self.array.shape[1], self.rate):
            yield self.part(first, first + self.rate).as_float()

    def _frames(self) -> Iterator[av.AudioFrame]:
        for second in self._by_second():
            interleaved = np.ascontiguousarray(second.T).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(interleaved, "flt", f"{len(second)} channels")
            frame.sample_rate = self.rate
            yield frame


def as_samples(audio: Any, sample_rate: int | None = None, name: str = "the array") -> Samples:
    """Check and copy an array or a tensor: alone, paired with its rate in either order, or in Hugging Face's dict."""
    if isinstance(audio, Samples):
        return audio
    data, paired_rate = _unpack(audio)
    if None not in (sample_rate, paired_rate) and sample_rate != paired_rate:
        raise OptionError(f"sample_rate is {sample_rate}, but {name} came with the rate {paired_rate}", "sample_rate")
    rate = paired_rate if sample_rate is None else sample_rate
    if rate is not None and not (isinstance(rate, numbers.Real) and round(rate) in PLAUSIBLE_RATES):
        raise OptionError(f"sample_rate must be from 1,000 to 3,000,000 Hz, not {rate!r}", "sample_rate")
    array = _channels_first(_as_array(data), name).copy()  # it is read later, when the caller may have refilled it
    return Samples(array, None if rate is None else round(float(rate)), _full_scale(array, name))


def _unpack(audio: Any) -> tuple[Any, Any]:
    if isinstance(audio, Mapping):
        return audio.get("array", audio.get("raw")), audio.get("sampling_rate", audio.get("sample_rate"))
    if isinstance(audio, tuple) and len(audio) == 2:
        return audio[::-1] if isinstance(audio[0], numbers.Real) else audio
    return audio, None


def _as_array(data: Any) -> np.ndarray:
    if hasattr(data, "detach"):  # a tensor, which may be on a GPU, or in a type that NumPy lacks
        data = data.detach().cpu()
        data = data.float() if data.is_floating_point() else data
    if not hasattr(data, "__array__"):
        raise InputError(f"audio must be a path, bytes, a binary file, an array or a tensor, not {type(data).__name__}")
    return np.asarray(data)


def _channels_first(array: np.ndarray, name: str) -> np.ndarray:
    if array.ndim == 1:
        return array[None]
    if array.ndim == 2:
        is_samples_first = array.shape[0] > array.shape[1] > 0 or array.shape[0] == 0
        arranged = array.T if is_samples_first else array
        if 1 <= len(arranged) <= MAX_CHANNELS:
            return arranged
    shapes = f"[samples], [channels, samples] or [samples, channels], with at most {MAX_CHANNELS} channels"
    raise InputError(f"{name}: the shape must be {shapes}, not {list(array.shape)}")


def _full_scale(array: np.ndarray, name: str) -> float:
    if array.dtype.name in FULL_SCALES:
        return FULL_SCALES[array.dtype.name]
    if array.dtype.kind != "f":
        raise InputError(f"{name}: samples must be float, {', '.join(FULL_SCALES)}, not {array.dtype}")
    # The extremes show any NaN or infinity, without a second array as long as this one.
    peak = float(np.abs([array.min(initial=0), array.max(initial=0)]).max())
    if not peak <= float(np.finfo(np.float32).max):
        raise InputError(f"{name}: some samples are not finite")
    return 1.0 if peak <= MAX_AMPLITUDE else peak  # integers that were cast to float, and not scaled
