"""Telling the language from speech."""

import asyncio
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from asr.core.languages import NAMES
from asr.core.results import Notice
from asr.engine.requests import Clip, Score
from asr.pipeline.mending import WindowDecoder
from asr.pipeline.task import Task

ENOUGH_SPEECH_SECONDS = 45.0  # more than any one window holds
MOST_WINDOWS = 8
UNSURE_BELOW = 0.5
HEARD_BEFORE_ODDS = 3.0  # a short utterance is weak evidence for a language that the recording has not had yet


def heard_enough(decoders: Sequence[WindowDecoder]) -> bool:
    speech_seconds = sum(decoder.window.speech_seconds() for decoder in decoders)
    return speech_seconds >= ENOUGH_SPEECH_SECONDS or len(decoders) >= MOST_WINDOWS


async def detect_language(task: Task, decoders: Sequence[WindowDecoder], heard_before: Collection[str]) -> str:
    """The likeliest of the task's candidates, each window counting for as much speech as it holds."""
    assert task.detector and task.detector.language_probe
    probabilities = torch.stack(await asyncio.gather(*(_probabilities(task, decoder) for decoder in decoders)))
    weights = torch.tensor([decoder.window.speech_seconds() + 0.01 for decoder in decoders])
    codes = task.detector.language_probe.tokens
    prior = torch.tensor([HEARD_BEFORE_ODDS if code in heard_before else 1.0 for code in codes])
    weighted = weights @ probabilities * prior
    shares = dict(zip(codes, (weighted / weighted.sum()).tolist(), strict=True))
    language, likeliest = (max(among, key=shares.__getitem__) for among in (task.candidates, codes))
    if shares[language] < UNSURE_BELOW and weights.sum() > 1:
        last = decoders[-1].window
        doubt = "is unclear" if language == likeliest else f"sounds like {NAMES[likeliest].title()}"
        message = f"the language {doubt}, but was taken to be {NAMES[language].title()}"
        task.warnings.append(Notice("uncertain_language", message, decoders[0].window.start, last.start + last.seconds))
    return language


async def _probabilities(task: Task, decoder: WindowDecoder) -> Tensor:
    """For all the detector's languages, so that speech in none of the candidates shows."""
    assert task.detector and task.detector.language_probe
    probe, clip = task.detector.language_probe, decoder.clip
    if task.detector is not task.model:
        clip = Clip(task.detector, clip.samples[: task.detector.encoder.max_samples], priority=clip.priority)
    try:
        scores = await task.ask(Score(clip, probe.prompt, logits_at=[len(probe.prompt) - 1]))
    finally:
        if clip is not decoder.clip:
            task.engine.release(clip, keep=False)
    return scores.logits[0][list(probe.tokens.values())].softmax(0)
