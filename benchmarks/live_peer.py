"""LocalAgreement-2 over faster-whisper: decode the growing buffer, and keep the words that two decodes share."""

import time
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import numpy as np

from asr import SAMPLE_RATE

LEAST_CHUNK_SECONDS = 0.5  # it takes longer than this to decode, and so never waits
TRIM_SECONDS = 15
PROMPT_CHARACTERS = 200
EARLY_SECONDS = 0.1
MOST_REPEATED_WORDS = 5


def follow(model: Any, samples: np.ndarray, language: str, started: float) -> Iterator[tuple[str, str]]:
    """Yield the new final text and the tentative text after each decode. The audio arrives from `started` on."""
    finals: list[tuple[float, float, str]] = []
    previous: list[tuple[float, float, str]] = []
    start = heard = 0.0
    seconds = len(samples) / SAMPLE_RATE
    while heard < seconds:
        time.sleep(max(0, started + min(seconds, heard + LEAST_CHUNK_SECONDS) - time.perf_counter()))
        heard = min(seconds, time.perf_counter() - started)
        prompt = "".join(text for _, end, text in finals if end <= start)[-PROMPT_CHARACTERS:]
        buffer = samples[round(start * SAMPLE_RATE) : round(heard * SAMPLE_RATE)]
        settings = {"language": language, "beam_size": 1, "word_timestamps": True, "initial_prompt": prompt or None}
        segments = list(model.transcribe(buffer, **settings)[0])
        words = _after(finals, [(start + w.start, start + w.end, w.word) for each in segments for w in each.words])
        count = len(list(takewhile(lambda pair: pair[0][2] == pair[1][2], zip(words, previous, strict=False))))
        count = len(words) if heard == seconds else count
        finals, previous = finals + words[:count], words[count:]
        yield "".join(text for *_, text in words[:count]), "".join(text for *_, text in previous)
        if heard - start > TRIM_SECONDS and finals:
            start = max(
                (start + each.end for each in segments[:-1] if start + each.end <= finals[-1][1]), default=start
            )


def _after(finals: list, words: list) -> list:
    if not finals:
        return words
    words = [word for word in words if word[0] > finals[-1][1] - EARLY_SECONDS]
    for count in range(1, MOST_REPEATED_WORDS + 1):
        if [text for *_, text in finals[-count:]] == [text for *_, text in words[:count]]:
            return words[count:]
    return words
