"""Fitting words' boundaries to the sound, once no decision depends on them any more.

A word's spelling tells where it is loud, in its vowels, and where faint. Viterbi's algorithm lays that pattern over the
audio, near to the model's times. The figures were fitted on English, with `benchmarks.boundaries`.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asr.audio import SAMPLE_RATE
from asr.audio.window import Window, runs
from asr.text.letters import spoken_letters
from asr.timing.borders import STEP_SAMPLES, STEP_SECONDS, has_no_voice

# A decoder's attention leaves a word before its sound ends, and the sooner, the longer the word is.
LEAD_SECONDS = 0.06  # for a word of four letters
LEAD_SECONDS_PER_DOUBLING = 0.05
MOST_LEAD_SECONDS = 0.16

REACH_STEPS = 38  # 0.3 s, by which a boundary may move
KEPT_GAP_SECONDS = 0.35  # between two words. It is a pause, or speech that is not written, such as a filler
SHORTEST_PAUSE_STEPS = 12
LONG_PAUSE_SECONDS = 0.4  # a longer one is no surer a boundary
CLOSURE_SECONDS = 0.1  # for which a stop consonant is silent

# Costs and gains, on the scale of the squared log of a sound's length to its expected one.
MOVE_COST = 10.0  # for each second from the model's time
LEVEL_GAIN = 10.0  # for each second in which a vowel is loud, or a consonant faint
PAUSE_GAIN = 20.0  # for each second of a pause that lies between two words
DISORDER_COST = 1000.0

# How loud a letter is, from -1 to 1. Figures and other scripts are 0, so only pauses and lengths place them.
LOUDNESS = dict.fromkeys("aeiouy", 1.0) | dict.fromkeys("lmnrw", 0.2) | dict.fromkeys("bcdfghjkpqstvxz", -1.0)
LENGTH_EXPONENT = 0.6  # two letters of one kind take less than twice as long as one
_SILENT_E = re.compile("(?<=..[^aeiou])e$")

SPECTRUM_SAMPLES = 256
BAND_EDGES_HZ = (60, 400, 1000, 2000, 3500, 5500)
VOWEL_BANDS = slice(1, 4)
SYLLABLE_STEPS = 41
SIDE_STEPS = 3  # before and after a boundary, whose levels are compared


class _Sound(NamedTuple):
    """A run of letters that are equally loud."""

    loudness: float
    length: float  # relative to the others


class _Choices(NamedTuple):
    """Where one boundary may lie."""

    steps: np.ndarray  # [choices, 2]: where the sound before it ends, and where the next starts
    costs: np.ndarray  # [choices]


def refine(window: Window, words: Sequence[str], times: np.ndarray, by_attention: bool = False) -> np.ndarray:
    """[words, 2] -> the same, fitted to the sound. `by_attention` says that they have the lead of raw attention."""
    spellings, audio = [spoken_letters(word) or " " for word in words], _Audio(window)
    stops = [*np.flatnonzero(times[1:, 0] - times[:-1, 1] >= KEPT_GAP_SECONDS) + 1, len(words)]
    fitted = []
    for first, stop in pairwise([0, *stops]):
        own = times[first:stop]
        # Boundary i lies from the end of word i - 1 to the start of word i.
        boundaries = np.concatenate([own[:1, 0], own.ravel(), own[-1:, 1]]).reshape(-1, 2)
        if by_attention:
            doublings = np.log2([len(spelling) / 4 for spelling in spellings[first:stop]])
            boundaries[1:] += np.minimum(LEAD_SECONDS + LEAD_SECONDS_PER_DOUBLING * doublings, MOST_LEAD_SECONDS)[
                :, None
            ]
        steps = np.maximum.accumulate(boundaries.ravel()).clip(0, window.seconds).reshape(-1, 2) / STEP_SECONDS
        fitted.append(_fit(audio, [_sounds(spelling) for spelling in spellings[first:stop]], steps))
    return np.maximum.accumulate(np.concatenate(fitted) * STEP_SECONDS).reshape(-1, 2)


def _sounds(spelling: str) -> list[_Sound]:
    alike = groupby(_SILENT_E.sub("", spelling), lambda letter: LOUDNESS.get(letter, 0.0))
    return [_Sound(loudness, len(list(run)) ** (LENGTH_EXPONENT if loudness else 1)) for loudness, run in alike]


class _Audio:
    """What a window sounds like at each step."""

    def __init__(self, window: Window) -> None:
        pieces = sliding_window_view(np.pad(window.samples, SPECTRUM_SAMPLES // 2), SPECTRUM_SAMPLES)[::STEP_SAMPLES]
        spectra = np.abs(np.fft.rfft(pieces * np.hanning(SPECTRUM_SAMPLES))) ** 2
        bands = np.add.reduceat(spectra, [round(hz * SPECTRUM_SAMPLES / SAMPLE_RATE) for hz in BAND_EDGES_HZ], axis=1)
        smooth = _around(bands, 3).mean(-1)  # [steps, bands]
        floor, speech = np.percentile(smooth, [3, 90], axis=0)
        faint = 1e-4 * speech.sum() + 1e-20

        sides = _around(np.log(bands[:, 1:3] + faint).mean(1), 2 * SIDE_STEPS + 1)
        self.rise = np.tanh((sides[:, -SIDE_STEPS - 1 : -1].mean(1) - sides[:, :SIDE_STEPS].mean(1)) / 2)
        level = np.log(smooth[:, VOWEL_BANDS].sum(1) + faint)
        # A step counts as loud if it is within 9 dB of its syllable's peak.
        loudness = np.tanh((level - _around(level, SYLLABLE_STEPS).max(1) + 2) / 1.5)
        self.loud_seconds = np.cumsum(loudness) * STEP_SECONDS  # up to each step, less the faint ones

        # Band by band, since an "s" or an "f" has next to no power beside a vowel.
        is_quiet = (smooth > np.clip(4 * floor, 2e-3 * speech, 3e-2 * speech)).sum(1) <= 1
        is_pause = is_quiet | np.append(has_no_voice(window), True)[: len(level)]
        pauses = np.array(runs(is_pause), int).reshape(-1, 2)
        is_at_edge = (pauses[:, 0] == 0) | (pauses[:, 1] == len(level))  # so it may go on beyond the window
        lengths = np.where(is_at_edge, np.inf, pauses[:, 1] - pauses[:, 0])
        self.pauses = pauses[lengths >= SHORTEST_PAUSE_STEPS] - [0, 1]
        seconds = np.minimum(lengths[lengths >= SHORTEST_PAUSE_STEPS] * STEP_SECONDS, LONG_PAUSE_SECONDS)
        self.pause_gains = PAUSE_GAIN * (seconds - CLOSURE_SECONDS)

    def within_word(self, end: float, start: float, rise: float) -> _Choices:
        """Return the steps around these two, with a gain where the level rises or falls as the letters say."""
        near = np.arange(max(0, int(end) - REACH_STEPS), min(len(self.rise), int(start) + REACH_STEPS))
        return _Choices(np.stack([near, near], 1), -rise / 2 * self.rise[near])

    def between_words(self, boundary: np.ndarray, rise: float) -> _Choices:
        """Return those and the pauses nearby, with the cost of leaving the model's time."""
        end, start = boundary
        fluent = self.within_word(end, start, rise)
        is_near = (self.pauses[:, 1] >= end - REACH_STEPS) & (self.pauses[:, 0] <= start + REACH_STEPS)
        steps = np.concatenate([fluent.steps, self.pauses[is_near]])
        moved_seconds = np.maximum(0, np.maximum(steps[:, 0] - start, end - steps[:, 1])) * STEP_SECONDS
        return _Choices(steps, np.concatenate([fluent.costs, -self.pause_gains[is_near]]) + MOVE_COST * moved_seconds)


def _around(values: np.ndarray, count: int) -> np.ndarray:
    """[steps, ...] -> [steps, ..., count]: each step with its neighbours."""
    padding = [(count // 2, count // 2)] + [(0, 0)] * (values.ndim - 1)
    return sliding_window_view(np.pad(values, padding, mode="edge"), count, axis=0)


def _fit(audio: _Audio, words: list[list[_Sound]], boundaries: np.ndarray) -> np.ndarray:
    """[words + 1, 2] -> the step at which each word starts and ends: [2 * words]."""
    sounds = [sound for word in words for sound in word]
    rises = iter(np.diff([-1, *(sound.loudness for sound in sounds), -1]))
    choices = [audio.between_words(boundaries[0], next(rises))]
    for word, (before, after) in zip(words, pairwise(boundaries), strict=True):
        lengths = np.cumsum([sound.length for sound in word])
        inner = np.interp(lengths[:-1], (0, lengths[-1]), (before[1], after[0]))
        choices += [audio.within_word(step, step, next(rises)) for step in inner]
        choices.append(audio.between_words(after, next(rises)))
    spoken_steps = max(len(sounds), (boundaries[1:, 0] - boundaries[:-1, 1]).sum())
    path = list(_cheapest_path(audio, sounds, choices, spoken_steps / sum(sound.length for sound in sounds)))[::-1]
    return np.concatenate([path[index] for index in np.cumsum([0, *map(len, words)])])[1:-1]


def _cheapest_path(audio: _Audio, sounds: list[_Sound], choices: list[_Choices], pace: float) -> Iterator[np.ndarray]:
    """Yield the choice for each boundary, from the last to the first. `pace` is the steps of a sound of length 1."""
    totals, best_before = choices[0].costs, []
    for sound, (before, after) in zip(sounds, pairwise(choices), strict=True):
        starts, ends = before.steps[:, 1, None], after.steps[None, :, 0]
        misfit = np.log(np.maximum(ends - starts, 1) / (pace * sound.length)) ** 2 + DISORDER_COST * (ends <= starts)
        gain = LEVEL_GAIN * sound.loudness * (audio.loud_seconds[ends] - audio.loud_seconds[starts])
        paths = totals[:, None] + misfit - gain
        best_before.append(paths.argmin(0))
        totals = paths.min(0) + after.costs
    chosen = totals.argmin()
    for own, before_each in zip(choices[:0:-1], reversed(best_before), strict=True):
        yield own.steps[chosen]
        chosen = before_each[chosen]
    yield choices[0].steps[chosen]
