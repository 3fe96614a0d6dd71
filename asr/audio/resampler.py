"""Convert codec frames of any rate and sample format to 16 kHz float arrays, [channels, samples]."""

from collections.abc import Iterable, Iterator

import av
import numpy as np

from asr.audio.clock import Silence

SAMPLE_RATE = 16_000
BATCH_SECONDS = 2  # frames are converted in batches, because each call costs far more than a frame's arithmetic
MAX_AMPLITUDE = 4.0  # room for float recordings that pass full scale, but not for what damage can decode to

Layouts = dict[int, list[str]]  # the channels' names, by their number, which may change within a file


def resample(
    frames: Iterable[av.AudioFrame | Silence], layouts: Layouts, rate: int = SAMPLE_RATE
) -> Iterator[np.ndarray]:
    """Yield the frames as arrays, and note in `layouts` what their channels are."""
    run = _Run(layouts, rate)
    sample_count = 0
    for frame in frames:
        if isinstance(frame, Silence):
            arrays, run = run.finish(), _Run(layouts, rate)
            missing = round(frame.until_seconds * rate) - sample_count - sum(a.shape[1] for a in arrays)
            arrays.append(np.broadcast_to(np.float32(0), (1, max(0, missing))))  # takes no memory
        else:
            frame.pts = None  # or the queue would insist on exact timestamps
            try:
                run.queue.write(frame)
            except ValueError:  # the rate, layout or sample format has changed
                arrays, run = run.finish(), _Run(layouts, rate)
                run.queue.write(frame)
            else:
                if run.queue.samples < BATCH_SECONDS * frame.sample_rate:
                    continue
                arrays = run.convert()
        for array in arrays:
            sample_count += array.shape[1]
            yield array
    yield from run.finish()


class _Run:
    """An unbroken stretch of frames in one format."""

    def __init__(self, layouts: Layouts, rate: int) -> None:
        self._layouts, self._rate = layouts, rate
        self.queue = av.AudioFifo()
        self._resampler = av.AudioResampler(format="flt", rate=rate, threads=1)

    def convert(self) -> list[np.ndarray]:
        if (batch := self.queue.read()) is None:
            return []
        batch.pts = None
        self._layouts[batch.layout.nb_channels] = [channel.name for channel in batch.layout.channels]
        if batch.sample_rate == self._rate and batch.format.name == "s16":  # spares setting up FFmpeg's filters
            return [batch.to_ndarray().reshape(batch.samples, -1).T * np.float32(2**-15)]
        return [to_array(frame) for frame in self._resampler.resample(batch)]

    def finish(self) -> list[np.ndarray]:
        arrays = self.convert()
        return arrays + [to_array(frame) for frame in self._resampler.resample(None) if frame is not None]


def to_array(frame: av.AudioFrame) -> np.ndarray:
    channels = frame.layout.nb_channels
    interleaved = np.frombuffer(frame.planes[0], np.float32, frame.samples * channels)  # type: ignore[call-overload]
    if not np.abs(interleaved).max(initial=0) <= MAX_AMPLITUDE:  # also true of NaN
        interleaved = np.nan_to_num(interleaved).clip(-MAX_AMPLITUDE, MAX_AMPLITUDE)
    return interleaved.reshape(-1, channels).T
