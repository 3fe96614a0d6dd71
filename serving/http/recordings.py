"""Transcribing a file within the server's limits, for an upload and for a batch's line."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr import (
    SAMPLE_RATE,
    BaseTranscriber,
    ModelError,
    ModelInfo,
    Options,
    Segment,
    Transcript,
    Transcription,
    has_speaker_channels,
    read_header,
)
from asr.utils import use_threads_of
from serving.http.errors import ApiError, log
from serving.http.service import Service
from serving.http.transcription_request import TranscriptionRequest
from serving.http.uploads import Upload

QUICK_BYTES = 20 * 10**6  # looking for the end of a larger file may mean reading all of it


class Result(NamedTuple):
    """What a reply is made of, in any protocol."""

    asked: TranscriptionRequest  # with the options as they were fitted to the file
    audio: Upload
    model: ModelInfo
    transcript: Transcript
    language_probabilities: Mapping[str, float]


async def open_transcription(
    service: Service, audio: Upload, parse: Callable[[], TranscriptionRequest], job_checkpoint: Path | None = None
) -> tuple[TranscriptionRequest, Transcription]:
    """Return what is asked, and its transcription, not yet begun. What cannot be served is refused before it waits.

    A batch's line has a checkpoint, and gives way to requests.
    """
    is_job = job_checkpoint is not None
    transcriber, max_seconds = service.transcriber, service.settings.max_audio_seconds
    if not is_job and audio.path.stat().st_size > QUICK_BYTES:
        use_threads_of("long")

    def prepare() -> tuple[TranscriptionRequest, Transcription]:
        asked = parse()
        options = _fit_options(transcriber, audio, asked, max_seconds)
        # For timestamps that start again: decoding ends just past the limit, and the transcript's duration shows it.
        options = replace(options, end=min(options.end or math.inf, max_seconds + 0.001))
        transcription = transcriber.stream(
            audio.path,
            options,
            model=asked.model,
            name=audio.name,
            text=asked.text,
            priority="job" if is_job else None,
            checkpoint=job_checkpoint,
        )
        return replace(asked, options=options), transcription

    asked, transcription = await asyncio.to_thread(prepare)  # in one visit to a thread
    if asked.options.diarize and not service.has_speaker_models:
        await _load_speaker_models(service, asked)
    return asked, transcription


async def finish(service: Service, audio: Upload, asked: TranscriptionRequest, work: Transcription) -> Result:
    """Return the whole transcript, and count it in the metrics."""
    transcript = await work
    service.metrics.count(transcript, asked.options.start)
    if transcript.duration > service.settings.max_audio_seconds:
        raise _too_long(audio.name, service.settings.max_audio_seconds)
    return Result(asked, audio, service.transcriber.models[asked.model], transcript, work.language_probabilities)


def main_language(segments: Iterable[Segment], probabilities: Mapping[str, float]) -> tuple[str, float] | None:
    """Return the language that is spoken longest, and a confidence. None if nobody speaks.

    `probabilities` are of the recording's opening, which may be another channel's. If they favour another language,
    or there are none, the confidence is this one's share of the speech.
    """
    seconds: defaultdict[str, float] = defaultdict(float)
    for segment in segments:
        if segment.language and segment.end > segment.start:
            seconds[segment.language] += segment.end - segment.start
    if not seconds:
        return None
    code = max(seconds, key=seconds.__getitem__)
    is_favoured = code == max(probabilities, key=probabilities.__getitem__, default=None)
    return code, probabilities[code] if is_favoured else seconds[code] / sum(seconds.values())


async def _load_speaker_models(service: Service, asked: TranscriptionRequest) -> None:
    """Diarize a second of silence, so that a missing model is told before a reply begins, and is not a crash."""
    silence = np.zeros(SAMPLE_RATE, np.float32), SAMPLE_RATE
    try:
        stream = partial(service.transcriber.stream, model=asked.model, language=asked.options.language, diarize=True)
        await (await asyncio.to_thread(stream, silence))
    except ModelError as error:
        log.warning("warning: %s", error)
        message = f"this server cannot tell speakers apart by their voices: {error}"
        raise ApiError(400, message, param="diarize", code="speaker_model_unavailable") from None
    service.has_speaker_models = True


def _fit_options(
    transcriber: BaseTranscriber, audio: Upload, asked: TranscriptionRequest, max_seconds: float
) -> Options:
    """Return the options for this file. diarized_json goes by channel for a call, and otherwise by voice."""
    options = asked.options
    may_be_too_long = (options.end or math.inf) > max_seconds
    track = audio.path, audio.name, options.audio_track
    header = transcriber.run_beside_engine(read_header, *track, max_seconds if may_be_too_long else None)
    if options.start >= max_seconds or header.exceeds_limit:
        raise _too_long(audio.name, max_seconds)
    if asked.numbers_channels:
        numbers = tuple(map(str, range(header.channels)))
        return replace(options, channel_names=numbers, audio_track=options.audio_track or 0, known_speakers=())
    if asked.response_format != "diarized_json" or options.diarize or options.split_channels:
        return options
    is_call = transcriber.run_beside_engine(has_speaker_channels, *track, header.channels)
    return replace(options, split_channels=is_call, diarize=not is_call)


def _too_long(name: str, max_seconds: float) -> ApiError:
    message = f"{name} is longer than the limit of {max_seconds:,} seconds"
    return ApiError(413, message, param="file", code="audio_too_long")
