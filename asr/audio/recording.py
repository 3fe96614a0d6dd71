"""A file or an array, read as blocks of mono samples."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import av
import numpy as np

from asr.audio import channels
from asr.audio.clock import Clock
from asr.audio.faults import FaultLog
from asr.audio.media import MediaFile
from asr.audio.resampling import SAMPLE_RATE, resample
from asr.core.errors import InputError, OptionError

BLOCK_SAMPLES = 8 * SAMPLE_RATE  # a whole number of voice-activity frames and of channel spans
MAX_ARRAY_CHANNELS = 64


class Recording:
    """Audio from `start` to `end` seconds, decoded as it is read. Not for two threads at once.

    `source` is a file, or 16 kHz samples shaped [samples] or [channels, samples]. `name` is what messages call it, and
    its suffix identifies headerless G.711. `track` and `channel` count from 0; by default, the track that a player
    would choose is mixed down.
    """

    def __init__(
        self,
        source: str | Path | np.ndarray,
        *,
        name: str | None = None,
        track: int | None = None,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
    ) -> None:
        end = math.inf if end is None else end
        if not 0 <= start < math.inf:
            raise OptionError(f"start must be 0 or more seconds, not {start:g}", "start")
        if not end > start:
            raise OptionError(f"end ({end:g} s) must be after start ({start:g} s)", "end")
        self._start, self._end, self._channel = start, end, channel
        self._faults = FaultLog(start, end)
        self._media: MediaFile | None = None
        self._is_spent = self._is_closed = False

        self.warnings = self._faults.notices
        self.seconds = 0.0  # decoded so far; at the end, the true duration (or `end`, if that comes first)
        self.expected_seconds: float | None  # the header's claim, good for a progress bar only
        self._arrays: Iterable[np.ndarray]
        if isinstance(source, np.ndarray):
            self.name = name or "the array"
            samples = _checked_array(source, self.name, track)
            self.channels, self.expected_seconds = len(samples), samples.shape[1] / SAMPLE_RATE
            self._arrays = [samples]
        else:
            self.name = name or str(source)
            self._media = MediaFile(Path(source), self.name, track)
            self.channels, self.expected_seconds = self._media.channels, self._media.expected_seconds
            self._arrays = resample(Clock(self._media, self._faults).frames())
        if channel is not None and not 0 <= channel < self.channels:
            self.close()
            raise InputError(f"{self.name}: no channel {channel}; it has {self.channels}, counted from 0")

    def blocks(self) -> Iterator[np.ndarray]:
        """Mono float32 blocks, each `BLOCK_SAMPLES` long but the last. A recording can be read once."""
        if self._is_spent or self._is_closed:
            raise RuntimeError(f"{self.name} has already been read or closed")
        self._is_spent = True
        try:
            for pieces in self._pieces_by_block():
                yield self._to_mono(pieces)
                if self._is_closed:
                    return
        except av.FFmpegError as error:
            raise InputError(f"{self.name}: cannot be decoded after {self.seconds:.1f} s ({error.strerror})") from None
        finally:
            self.close()

    def close(self) -> None:
        self._is_closed = True
        self._arrays = ()
        if self._media is not None:
            self._media.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _pieces_by_block(self) -> Iterator[list[np.ndarray]]:
        """Trim the arrays to the wanted part, and group slices of them into blocks."""
        first = round(self._start * SAMPLE_RATE)
        last = round(self._end * SAMPLE_RATE) if self._end < math.inf else math.inf
        position, block_end = 0, first + BLOCK_SAMPLES
        pieces: list[np.ndarray] = []
        for array in self._arrays:
            while array.shape[1] and position < last:
                count = int(min(array.shape[1], (first if position < first else block_end) - position, last - position))
                if position >= first:
                    pieces.append(array[:, :count])
                array, position = array[:, count:], position + count
                self.seconds = position / SAMPLE_RATE
                if position == block_end:
                    yield pieces
                    pieces, block_end = [], block_end + BLOCK_SAMPLES
            if position >= last:
                break
        if pieces:
            yield pieces

    def _to_mono(self, pieces: list[np.ndarray]) -> np.ndarray:
        block = _join(pieces)
        if self._channel is None:
            return channels.mix_down(block)
        samples, is_duplicate = channels.isolate(block, self._channel)
        if is_duplicate:
            message = f"channel {self._channel} repeats another channel; what they share is transcribed once"
            self._faults.add_once("duplicate_channel", message)
        return samples


def _join(pieces: list[np.ndarray]) -> np.ndarray:
    """Join [channels, samples] pieces. Where the channel count changes, mono goes to every channel."""
    block = np.zeros((max(map(len, pieces)), sum(piece.shape[1] for piece in pieces)), np.float32)
    position = 0
    for piece in pieces:
        rows = len(block) if len(piece) == 1 else len(piece)
        block[:rows, position : position + piece.shape[1]] = piece
        position += piece.shape[1]
    if pieces[0].dtype.kind == "i":
        block /= 2**15
    return block


def _checked_array(samples: np.ndarray, name: str, track: int | None) -> np.ndarray:
    if track not in (None, 0):
        raise InputError(f"{name}: no audio track {track}; an array has only track 0")
    if samples.dtype.kind != "f" and samples.dtype != np.int16:
        raise InputError(f"{name}: samples must be float or int16, not {samples.dtype}")
    if not (samples.ndim == 1 or (samples.ndim == 2 and 1 <= len(samples) <= MAX_ARRAY_CHANNELS)):
        raise InputError(f"{name}: the shape must be [samples] or [channels, samples], not {list(samples.shape)}")
    # The extremes show any NaN or infinity, without a second array as long as this one.
    if not all(
        abs(float(x)) <= float(np.finfo(np.float32).max) for x in (samples.min(initial=0), samples.max(initial=0))
    ):
        raise InputError(f"{name}: some samples are not finite")
    return np.atleast_2d(samples)
