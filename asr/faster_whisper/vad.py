"""Where an array has speech, by Sayso's voice detector and faster-whisper's settings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from asr import OptionError
from asr.audio import SAMPLE_RATE, VoiceDetector

FRAME_SAMPLES = VoiceDetector.FRAME_SAMPLES
FRAME_MS = 1000 * FRAME_SAMPLES / SAMPLE_RATE
HYSTERESIS = 0.15

Chunk = dict[str, int]  # "start" and "end", in samples


@dataclass
class VadOptions:
    threshold: float = 0.5  # speech starts at this probability
    neg_threshold: float | None = None  # and stops below this one
    min_speech_duration_ms: int = 0
    max_speech_duration_s: float = math.inf
    min_silence_duration_ms: int = 2000
    speech_pad_ms: int = 400


def get_speech_timestamps(
    audio: np.ndarray, vad_options: VadOptions | None = None, sampling_rate: int = SAMPLE_RATE, **kwargs: Any
) -> list[Chunk]:
    """Return the stretches of speech, padded, in order and without overlap."""
    if sampling_rate != SAMPLE_RATE:
        raise OptionError(f"voice activity needs audio at {SAMPLE_RATE} Hz, not {sampling_rate}", "sampling_rate")
    options = vad_options or VadOptions(**kwargs)
    probabilities = VoiceDetector().probabilities(np.pad(audio, (0, -len(audio) % FRAME_SAMPLES)))
    longest_frames = max(2, (1000 * options.max_speech_duration_s - 2 * options.speech_pad_ms) / FRAME_MS)
    spans = [
        (FRAME_SAMPLES * first, FRAME_SAMPLES * stop)
        for whole in _speech_frames(probabilities, options)
        if (whole[1] - whole[0]) * FRAME_MS > options.min_speech_duration_ms
        for first, stop in _split(probabilities, *whole, longest_frames)
    ]
    # Padding reaches at most halfway to a neighbour.
    limits = [0, *((spans[index][1] + spans[index + 1][0]) // 2 for index in range(len(spans) - 1)), len(audio)]
    pad = int(options.speech_pad_ms * SAMPLE_RATE / 1000)
    return [
        {"start": max(start - pad, limits[index]), "end": min(end + pad, limits[index + 1])}
        for index, (start, end) in enumerate(spans)
    ]


def collect_chunks(
    audio: np.ndarray, chunks: list[Chunk], sampling_rate: int = SAMPLE_RATE, max_duration: float = math.inf
) -> tuple[list[np.ndarray], list[dict[str, Any]]]:
    """Join chunks into arrays of up to `max_duration` seconds. Each has its offset, duration and segments."""
    groups: list[list[Chunk]] = [[]]
    for chunk in chunks:
        if groups[-1] and speech_samples([*groups[-1], chunk]) > max_duration * sampling_rate:
            groups.append([])
        groups[-1].append(chunk)
    arrays = [np.concatenate([audio[:0], *(audio[each["start"] : each["end"]] for each in group)]) for group in groups]
    seconds = [len(array) / sampling_rate for array in arrays]
    return arrays, [
        {"offset": sum(seconds[:index]), "duration": seconds[index], "segments": group}
        for index, group in enumerate(groups)
    ]


def speech_samples(chunks: list[Chunk]) -> int:
    return sum(chunk["end"] - chunk["start"] for chunk in chunks)


def _speech_frames(probabilities: np.ndarray, options: VadOptions) -> Iterator[tuple[int, int]]:
    """Yield each stretch's first frame and the frame after its last."""
    low = max(options.threshold - HYSTERESIS, 0.01) if options.neg_threshold is None else options.neg_threshold
    first = silent_since = None
    for frame, probability in enumerate(probabilities.tolist()):
        if probability >= options.threshold:
            first, silent_since = frame if first is None else first, None
        elif probability < low and first is not None:
            silent_since = silent_since or frame
            if (frame - silent_since) * FRAME_MS >= options.min_silence_duration_ms:
                yield first, silent_since
                first = silent_since = None
    if first is not None:
        yield first, len(probabilities)


def _split(probabilities: np.ndarray, first: int, stop: int, longest_frames: float) -> Iterator[tuple[int, int]]:
    """Cut a stretch that is too long, each time at the quietest frame of the second half of what would fit."""
    while stop - first > longest_frames:
        halfway = first + int(longest_frames) // 2
        cut = halfway + int(probabilities[halfway : first + int(longest_frames)].argmin())
        yield first, cut
        first = cut
    yield first, stop
