"""Word times by teacher forcing: the decoder reads a text, and its cross-attention follows the speech.

`time_tokens` times a model's own tokens as openai-whisper does, and `read` times given words.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.audio.window import Window
from asr.contract.family import AlignmentProbe, DecoderFamily, Family, Instruction
from asr.engine.client import EngineClient
from asr.engine.requests import Clip
from asr.text.words import spoken_part
from asr.timing.borders import Timing, fit_to_sound
from asr.timing.warp import follow_attention, share_out_rows


def time_tokens(probe: AlignmentProbe, attention: Tensor, samples: int) -> list[tuple[float, float]]:
    """Return the start and end of each token that was forced, as if all lay within this many samples."""
    tokens = attention.shape[1] - len(probe.before) - len(probe.after)
    return list(pairwise(_edge_seconds(probe, attention, tokens, samples, follow_attention).tolist()))


def _edge_seconds(
    probe: AlignmentProbe, attention: Tensor, tokens: int, samples: int, follow: Callable[[Tensor, slice], np.ndarray]
) -> np.ndarray:
    """Return when each of the first tokens starts, and when the last of them ends: [tokens + 1]."""
    rows = max(1, samples // probe.row_samples)
    # Each position looks at the audio of the token that it predicts, so the first is the last of the prompt.
    positions = slice(len(probe.before) - 1, len(probe.before) + tokens)
    return follow(attention[:, :, :rows], positions) * probe.row_samples / SAMPLE_RATE


class _Place(NamedTuple):
    """Where a word lies in a text, in bytes that are not spaces."""

    spoken_first: int
    spoken_stop: int
    stop: int  # with its punctuation


@dataclass(frozen=True)
class Reading:
    """A decoder's pass over the first of some words: as many as fit it.

    Tokens need not end where words do, so the two are related by their places among the text's bytes.
    """

    window: Window
    probe: AlignmentProbe
    places: list[_Place]
    token_edges: np.ndarray  # [tokens + 1]
    logprobs: np.ndarray  # [tokens + 1, 2]: of each token, and of the end in its place
    attention: Tensor  # [heads, prompt and tokens, rows]

    def word_logprobs(self) -> list[np.ndarray]:
        """Return those of each word's tokens, without its punctuation."""
        firsts = np.searchsorted(self.token_edges, [place.spoken_first for place in self.places], "right") - 1
        stops = np.searchsorted(self.token_edges, [place.spoken_stop for place in self.places])
        return [self.logprobs[first : max(stop, first + 1), 0] for first, stop in zip(firsts, stops, strict=True)]

    def end_logprobs(self) -> np.ndarray:
        """Return the log-probability that the window's text ends after each word."""
        return self.logprobs[np.searchsorted(self.token_edges, [place.stop for place in self.places]), 1]

    def timings(self, word_count: int) -> list[Timing]:
        """Time the first words, as if they were all that is said."""
        places = self.places[:word_count]
        tokens = int(np.searchsorted(self.token_edges, places[-1].stop))
        edge_seconds = _edge_seconds(self.probe, self.attention, tokens, len(self.window.samples), share_out_rows)
        times = np.interp([place[:2] for place in places], self.token_edges[: tokens + 1], edge_seconds)
        spoken = fit_to_sound(self.window, times).tolist()
        probabilities = (math.exp(own.mean()) for own in self.word_logprobs())
        return [Timing(start, end, each) for (start, end), each in zip(spoken, probabilities, strict=False)]


async def read(
    engine: EngineClient, clip: Clip, window: Window, language: str | None, words: Sequence[str]
) -> Reading | None:
    """Run the decoder over the words. None if not even the first fits."""
    model = clip.model
    if language not in model.capabilities.languages:  # another model wrote the words, and may not tell its language
        language = await _detect_language(engine, clip)
    probe = model.alignment_probe(Instruction(language=language))
    assert probe and isinstance(model, DecoderFamily)
    words = _as_the_model_writes(words)
    tokens = model.tokenise("".join(words))[: model.decoder.max_positions - len(probe.before) - len(probe.after)]
    token_edges = _token_edges(model, tokens)
    places = [place for place in _places(words) if place.stop <= token_edges[-1]]
    if not places:
        return None
    output = await engine.score(clip, probe, tokens)
    assert output.attention is not None
    return Reading(window, probe, places, token_edges, torch.stack(output.logits).numpy(), output.attention)


async def force(
    engine: EngineClient, clip: Clip, window: Window, language: str | None, words: Sequence[str]
) -> list[Timing] | None:
    reading = await read(engine, clip, window, language, words)
    if reading is None or len(reading.places) < len(words):
        return None
    return await asyncio.to_thread(reading.timings, len(words))


async def _detect_language(engine: EngineClient, clip: Clip) -> str | None:
    if not (probe := clip.model.language_probe):
        return None
    [probabilities] = await engine.detect(clip, "aligner")
    return list(probe.tokens)[probabilities.argmax()]


def _as_the_model_writes(words: Sequence[str]) -> list[str]:
    """Return the words with plain spaces and apostrophes, and in lower case if they are all in capitals."""
    is_all_capitals = "".join(words).isupper()
    plain = [" " * word[0].isspace() + " ".join(word.split()).replace("’", "'") for word in words]
    return [word.lower() for word in plain] if is_all_capitals else plain


def _length(text: str) -> int:
    return len(text.replace(" ", "").encode())


def _places(words: Sequence[str]) -> list[_Place]:
    places, first = [], 0
    for word in words:
        spoken = spoken_part(word)
        ends = (spoken.start, spoken.stop, len(word))
        places.append(_Place(*(first + _length(word[:end]) for end in ends)))
        first = places[-1].stop
    return places


def _token_edges(model: Family, tokens: Sequence[int]) -> np.ndarray:
    return np.cumsum([0, *(len(model.token_bytes(token).replace(b" ", b"")) for token in tokens)])
