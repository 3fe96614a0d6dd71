"""One call of `transcribe`: an array, or clips of it, through the `Transcriber`."""

import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import asr
from asr.audio import SAMPLE_RATE, Samples, as_samples
from asr.core.languages import parse_language
from asr.faster_whisper.results import Segment, as_segment
from asr.faster_whisper.utils import get_logger

CLIPS_AT_ONCE = 16
WINDOW_SECONDS = 30


class TimedClip(NamedTuple):
    offset_seconds: float
    samples: Samples


class DetectedLanguage(NamedTuple):
    code: str
    probability: float
    all_probabilities: list[tuple[str, float]] | None  # the likeliest first; None unless it was detected


def cut_clips(samples: np.ndarray, spans_seconds: Iterable[tuple[float, float | None]]) -> list[TimedClip]:
    """Return the spans that hold any audio. One with no end lasts to that of the samples."""
    whole, clips = as_samples(samples, SAMPLE_RATE), []
    for start, end in spans_seconds:
        if start < 0 or (end is not None and end < start):
            raise asr.OptionError(f"clip_timestamps has a clip from {start} s to {end} s", "clip_timestamps")
        stop = len(samples) if end is None else round(end * SAMPLE_RATE)
        clips.append(TimedClip(start, whole.part(round(start * SAMPLE_RATE), stop)))
    return [clip for clip in clips if clip.samples.seconds]


def detect_language(transcriber: asr.Transcriber, samples: np.ndarray) -> DetectedLanguage:
    with transcriber.stream(samples, sample_rate=SAMPLE_RATE, vad=False, fallback_step=None) as transcription:
        return _detected(transcription, next(iter(transcription), None))


def transcribe_clips(
    transcriber: asr.Transcriber, clips: list[TimedClip], options: asr.Options, one_segment_each: bool
) -> tuple[Iterator[Segment], DetectedLanguage]:
    """Return the segments, which are decoded as they are read, and the language, which is settled now."""
    first, *others = clips or [TimedClip(0.0, as_samples(np.zeros(0, np.float32), SAMPLE_RATE))]
    transcription = transcriber.stream(first.samples, options)
    first_stream = _with_warnings_logged(transcription, first)
    if options.language:
        language = DetectedLanguage(parse_language(options.language).code, 1.0, None)
    else:
        opening = next(first_stream, None)
        first_stream = itertools.chain([opening] if opening else [], first_stream)
        language = _detected(transcription, opening)
        if opening and not options.language_per_window:  # a short clip may be too little to tell it by
            options = replace(options, language=language.code)

    def transcribe(clip: TimedClip) -> list[asr.Segment]:
        return list(_with_warnings_logged(transcriber.stream(clip.samples, options), clip))

    def segments() -> Iterator[Segment]:
        numbers, pool = itertools.count(1), ThreadPoolExecutor(CLIPS_AT_ONCE, "sayso-clips")
        try:
            streams = itertools.chain([first_stream], pool.map(transcribe, others))
            for clip, stream in zip([first, *others], streams, strict=True):
                is_one_segment = one_segment_each and clip.samples.seconds <= WINDOW_SECONDS
                for segment in _joined(stream, clip) if is_one_segment else stream:
                    yield as_segment(segment, next(numbers), clip.offset_seconds, options.word_timestamps)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    return segments(), language


def _detected(transcription: asr.Transcription, first_segment: asr.Segment | None) -> DetectedLanguage:
    if ranked := sorted(transcription.language_probabilities.items(), key=lambda pair: -pair[1]):
        return DetectedLanguage(ranked[0][0], ranked[0][1], ranked)
    if first_segment and first_segment.language:  # the model's own
        return DetectedLanguage(first_segment.language, 1.0, None)
    return DetectedLanguage("en", 0.0, None)  # nobody speaks, but callers look the code up


def _with_warnings_logged(transcription: asr.Transcription, clip: TimedClip) -> Iterator[asr.Segment]:
    """faster-whisper's results have no place for warnings."""
    try:
        yield from transcription
    finally:
        for notice in transcription.warnings:
            place = f"In the clip at {clip.offset_seconds:g} s: " if clip.offset_seconds else ""
            get_logger().warning("%s%s", place, notice)


def _joined(stream: Iterable[asr.Segment], clip: TimedClip) -> Iterator[asr.Segment]:
    if segments := list(stream):
        yield replace(
            segments[0],
            start=0.0,
            end=clip.samples.seconds,
            text="".join(segment.text for segment in segments),
            tokens=tuple(token for segment in segments for token in segment.tokens),
            words=tuple(word for segment in segments for word in segment.words),
        )
