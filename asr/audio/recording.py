"""A file or an array, read as blocks of mono samples."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import av
import numpy as np

from asr.audio import channels
from asr.audio.arrays import Samples
from asr.audio.clock import Clock, FaultLog
from asr.audio.media import MediaFile
from asr.audio.resampler import SAMPLE_RATE, Layouts, resample
from asr.core.errors import InputError, OptionError

BLOCK_SAMPLES = 8 * SAMPLE_RATE  # a whole number of voice-activity frames and of channel spans
SEEK_FROM_SECONDS = 30.0
PRE_ROLL_SECONDS = 2.0  # for a codec to settle after a seek


class Recording:
    """Audio from `start` to `end` seconds, decoded as it is read. Not for two threads at once.

    `name` is what messages call it, and its suffix identifies headerless G.711. `track` and `channel` count from 0. By
    default, the track that a player would choose is mixed down.
    """

    def __init__(
        self,
        source: str | Path | Samples,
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
        self._is_spent = self.is_closed = self._is_stopped = False

        self.warnings = self._faults.notices
        self.seconds = 0.0  # decoded so far; at the end, the true duration (or `end`, if that comes first)
        self.expected_seconds: float | None  # the header's claim, good for a progress bar only
        self._arrays: Iterable[np.ndarray]
        self._layouts: Layouts = {}
        self.track_count = 1
        if isinstance(source, Samples):
            self.name = name or "the array"
            if track not in (None, 0):
                raise InputError(f"{self.name}: no audio track {track}; an array has only track 0")
            self.channels, self.expected_seconds = len(source.array), source.seconds
            self._arrays = source.at_16_khz()
        else:
            self.name = name or str(source)
            self._media = MediaFile(Path(source), self.name, track)
            self.channels, self.expected_seconds = self._media.channels, self._media.expected_seconds
            self.track_count = len(self._media.container.streams.audio)
            self._arrays = self._decode(self._media, Path(source), track)
        if channel is not None and not 0 <= channel < self.channels:
            self.close()
            raise InputError(f"{self.name}: no channel {channel}; it has {self.channels}, counted from 0")

    def blocks(self) -> Iterator[np.ndarray]:
        """Mono float32 blocks, each `BLOCK_SAMPLES` long but the last. A recording can be read once."""
        if self._is_spent or self.is_closed:
            raise RuntimeError(f"{self.name} has already been read or closed")
        self._is_spent = True
        try:
            for pieces in self._pieces_by_block():
                yield self._to_mono(pieces)
                if self.is_closed:
                    return
        except av.FFmpegError as error:
            raise InputError(f"{self.name}: cannot be decoded after {self.seconds:.1f} s ({error.strerror})") from None
        finally:
            self.close()

    def stop_reading(self) -> None:
        """Make `blocks` end soon, even on its way to a far `start`. Any thread may call this."""
        self._is_stopped = True

    def close(self) -> None:
        self._arrays = ()
        if self._media is not None:
            self._media.close()
        self.is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _decode(self, media: MediaFile, path: Path, track: int | None) -> Iterator[np.ndarray]:
        wanted_seconds = min(self._start, self.expected_seconds or math.inf)
        has_sought = wanted_seconds >= SEEK_FROM_SECONDS
        if has_sought and not media.seek(wanted_seconds - PRE_ROLL_SECONDS):
            media.close()
            media = self._media = MediaFile(path, self.name, track)
            has_sought = False
        yield from resample(Clock(media, self._faults, has_sought).frames(), self._layouts)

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
            if position >= last or self._is_stopped:
                break
        if pieces:
            yield pieces

    def _to_mono(self, pieces: list[np.ndarray]) -> np.ndarray:
        block = _join(pieces)
        if self._channel is None:
            return channels.mix_down(block, self._layouts.get(len(block), ()), follows_speech=True)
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
    return block
