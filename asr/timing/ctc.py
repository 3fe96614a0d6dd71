"""Timing given words by the likeliest path through a CTC head's letters."""

import asyncio
import math
from collections.abc import Sequence
from itertools import groupby, islice, pairwise

import numpy as np
import torch
from torch import Tensor

from asr.audio.window import Window
from asr.contract.ctc import CtcFamily
from asr.engine.client import EngineClient
from asr.engine.requests import Clip
from asr.layers.ctc import align
from asr.text.words import is_figure, is_spoken, spoken_part
from asr.timing.borders import Timing

WILDCARD = -1  # stands for whatever is said: a number, or letters that the model lacks. It is the last class
WILDCARD_LETTER_COST = 2.0  # so that a real letter keeps its own row
WILDCARD_BLANK_COST = 0.01  # so that it takes no pause at its edges
MOST_UNKNOWN_SHARE = 0.5  # of the letters. Beyond it, the text is in a script that the model does not know
# A letter's row comes a little after its sound begins, and a word's last sound outlasts its last letter.
LEAD_SECONDS = 0.07
TRAIL_SECONDS = 0.09
FLUENT_SECONDS = 0.22  # between the letters of two words that have no pause between them


def read_greedily(model: CtcFamily, logprobs: Tensor) -> str:
    tokens = (token for token, _ in groupby(logprobs.argmax(1).tolist()) if token != model.decoder.blank)
    return b"".join(map(model.token_bytes, tokens)).decode()


def can_spell(model: CtcFamily, text: str) -> bool:
    letters = [character for character in text if character.isalpha()]
    return sum(not model.spell(letter) for letter in letters) <= MOST_UNKNOWN_SHARE * len(letters)


async def force(engine: EngineClient, clip: Clip, window: Window, words: Sequence[str]) -> list[Timing] | None:
    assert isinstance(clip.model, CtcFamily)
    if not can_spell(clip.model, "".join(words)):
        return None
    return await asyncio.to_thread(_time_words, clip.model, await engine.encoder_output(clip), window, words)


def _time_words(model: CtcFamily, logprobs: Tensor, window: Window, words: Sequence[str]) -> list[Timing] | None:
    blank, row_seconds = model.decoder.blank, model.decoder.row_seconds
    spellings = [_spell(model, word) for word in words]
    labels: list[int] = []
    firsts = []  # each word's place among the labels
    for word, spelling in zip(words, spellings, strict=True):
        if labels and word[0].isspace() and model.separator is not None:
            labels.append(model.separator)
        firsts.append(len(labels))
        labels += spelling

    silent = [blank] if model.separator is None else [blank, model.separator]
    any_letter = logprobs.index_fill(1, torch.tensor(silent), -math.inf).amax(1)
    wildcard = torch.maximum(any_letter - WILDCARD_LETTER_COST, logprobs[:, silent].amax(1) - WILDCARD_BLANK_COST)
    runs = align(torch.column_stack([logprobs, wildcard]), labels, blank)
    if runs is None:
        return None

    evidence = torch.column_stack([logprobs, any_letter]).numpy()
    timings = []
    for first, spelling in zip(firsts, spellings, strict=True):
        own = runs[first : first + len(spelling)]
        peaks = [evidence[run.start : run.stop, label].max() for run, label in zip(own, spelling, strict=True)]
        timings.append(Timing(own[0].start * row_seconds, own[-1].stop * row_seconds, math.exp(np.mean(peaks))))
    return _widened(timings, window)


def _spell(model: CtcFamily, word: str) -> list[int]:
    """Return a word's labels. One with a figure is not said in the order that it is written, so all of it is open."""
    if any(map(is_figure, word)):
        return [WILDCARD]
    labels: list[int] = []
    for character in word[spoken_part(word)].replace("’", "'"):
        if is_spoken(character):
            labels += model.spell(character) or ([WILDCARD] if character.isalpha() else [])
        else:
            labels += model.tokenise("'" if character == "'" else " " if character in "-–—/" else "")
    merged = [label for label, run in groupby(labels) for _ in islice(run, 1 if label == WILDCARD else None)]
    return merged or [WILDCARD]


def _widened(timings: Sequence[Timing], window: Window) -> list[Timing]:
    """Return the times of the words' sounds, from those of their letters."""
    starts = [max(0.0, timing.start - LEAD_SECONDS) for timing in timings]
    ends = [min(window.seconds, timing.end + TRAIL_SECONDS) for timing in timings]
    for index, (timing, following) in enumerate(pairwise(timings)):
        if following.start - timing.end <= FLUENT_SECONDS:
            ends[index] = starts[index + 1] = (timing.end + following.start) / 2
    return [Timing(start, end, timing.probability) for start, end, timing in zip(starts, ends, timings, strict=True)]
