"""Warming an engine before the server is ready. A worker imports this, so it needs no web framework."""

import logging

import numpy as np

from asr import SAMPLE_RATE, BaseTranscriber, Options

log = logging.getLogger("sayso.http")


def warm(transcriber: BaseTranscriber, defaults: Options) -> None:
    """Pay for what is loaded on first use, so that the first request does not."""
    hiss = np.random.default_rng(0).normal(0, 0.01, SAMPLE_RATE).astype(np.float32)
    for error in transcriber.download_models():
        log.warning("warning: other models will stand in, because %s", error)
    if transcriber.models:
        transcriber.stream(hiss, defaults).close()  # raises now for a default that the model would refuse
    for model in (each for each in transcriber.models.values() if not each.on_demand):
        for vad in (True, False):
            transcriber.transcribe(
                (hiss, SAMPLE_RATE),
                model=model.name,
                language=next(iter(model.languages), None),
                vad=vad,
                max_tokens=4,
                fallback_step=None,
                no_speech_threshold=None,
                word_timestamps=model.word_timestamps,
            )
