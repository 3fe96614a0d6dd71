"""Fitting words' borders to the sound: `fit_to_sound` for given words, and `within_speech` for a model's own."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.audio.window import CLEAR_VOICE, FRAME_SAMPLES, FRAME_SECONDS, MAYBE_SPEECH, Window, frames, runs

STEP_SAMPLES = 128
STEP_SECONDS = STEP_SAMPLES / SAMPLE_RATE
SHIFTS_SECONDS = np.linspace(-0.06, 0.1, 17)  # together less than a syllable, or another dip would fit as well
USUAL_SHIFT_SECONDS = 0.06
SHIFT_COST = 25.0  # in log power, for each second from the usual shift. It decides where there are few words
DEEPEST_DIP = 7e-3  # as a ratio of power to the speech, so that a pause counts for no more than a consonant
SHORTEST_PAUSE_SECONDS = 0.09
LONG_PAUSE_SECONDS = 1.0
REACH_SECONDS = 0.25  # a pause that is further from any border lies within a word, such as a long number
SHORTEST_WORD_SECONDS = 0.06
MOST_BORDERS = 2  # in one pause. With more, it is speech that is faint or sung
# Ratios of power. A step is quiet up to some way above the noise floor, but always well below the speech.
ABOVE_FLOOR = 4.0
BELOW_SPEECH = (1e-3, 3e-2)
# For the times of a model's own words.
WORD_PAUSE_SECONDS = 0.55  # a word that is stretched over a longer pause is pulled back to the speech
SHORTEST_WORD_FRAMES = frames(0.1)
FADE_SECONDS = 0.25  # for which voice activity outlasts a word, with the error of alignment


class Timing(NamedTuple):
    """A word's seconds within its window, and how likely the model finds it there."""

    start: float
    end: float
    probability: float


def fit_to_sound(window: Window, times: np.ndarray) -> np.ndarray:
    """[words, 2] -> the same, shifted to the sound, and with no pause inside a word."""
    samples = np.pad(window.samples, (0, len(window.voice) * FRAME_SAMPLES - len(window.samples)))
    power = np.convolve(samples.reshape(-1, STEP_SAMPLES).var(axis=1), np.ones(3) / 3, "same")  # [steps]
    shifted = times + _shift(power, times[1:, 0])
    shifted[0, 0] = min(max(0, times[0, 0]), shifted[0, 1])
    pauses = _pauses(window, power)
    # The first word is given all that comes before it, which may be music that passes for a voice.
    lead_in_ends = [
        end for start, end in pauses if end - start >= LONG_PAUSE_SECONDS and end < shifted[0, 1] + REACH_SECONDS
    ]
    if lead_in_ends and len(times) > 1 and shifted[0, 1] > lead_in_ends[-1] - REACH_SECONDS:
        shifted[0] = lead_in_ends[-1], max(shifted[0, 1], lead_in_ends[-1] + SHORTEST_WORD_SECONDS)
        pauses = [(start, end) for start, end in pauses if end >= lead_in_ends[-1]]
    return _around_pauses(shifted, pauses, window.seconds)


def _shift(power: np.ndarray, borders: np.ndarray) -> float:
    """Return the shift that puts the borders where it is quietest. Each model's attention has its own lead or lag."""
    levels = np.log(np.maximum(power, DEEPEST_DIP * np.percentile(power, 90) + 1e-20))
    step_middles = (np.arange(len(levels)) + 0.5) * STEP_SECONDS
    totals = np.interp(SHIFTS_SECONDS[:, None] + borders, step_middles, levels).sum(axis=1)  # [shifts]
    return float(SHIFTS_SECONDS[(totals + SHIFT_COST * np.abs(SHIFTS_SECONDS - USUAL_SHIFT_SECONDS)).argmin()])


def _pauses(window: Window, power: np.ndarray) -> list[tuple[float, float]]:
    """Return where it is quiet, or where the sound is no voice."""
    floor, speech = np.percentile(power, [3, 90])
    lowest, highest = (speech * ratio for ratio in BELOW_SPEECH)
    is_quiet = power <= np.clip(ABOVE_FLOOR * floor, lowest, highest)
    found = [(first * STEP_SECONDS, stop * STEP_SECONDS) for first, stop in runs(is_quiet | has_no_voice(window))]
    return [(start, end) for start, end in found if end - start >= SHORTEST_PAUSE_SECONDS or start == 0]


def has_no_voice(window: Window) -> np.ndarray:
    """[steps]. Voice activity rises a frame or two late, so it is read ahead."""
    voice = np.max([np.pad(window.voice, (0, ahead))[ahead:] for ahead in range(3)], axis=0)
    return np.repeat(voice < MAYBE_SPEECH, FRAME_SAMPLES // STEP_SAMPLES)


def _around_pauses(times: np.ndarray, pauses: list[tuple[float, float]], seconds: float) -> np.ndarray:
    """Widen the nearest border to each pause. Attention gives every moment to some word."""
    # Border i lies from the end of word i - 1 to the start of word i.
    borders = np.concatenate([times[:1, 0], times.ravel(), times[-1:, 1]]).reshape(-1, 2)
    by_border: dict[int, tuple[float, float]] = {}
    for start, end in pauses:
        distances = np.maximum(0, np.maximum(start - borders[:, 1], borders[:, 0] - end))
        # Of equals the first: a word that was put into a pause is far more often said after it than before.
        nearest = int(distances.argmin()) if end < seconds - SHORTEST_WORD_SECONDS else len(times)
        # A short pause far from a border is the silence in a stop consonant.
        is_near = distances[nearest] <= min(REACH_SECONDS, end - start)
        if is_near and np.count_nonzero(distances == 0) <= MOST_BORDERS:
            by_border[nearest] = by_border.get(nearest, (start, end))[0], end
    for border, (start, end) in by_border.items():
        borders[border] = start, end
        if border < len(times):
            borders[border + 1] = np.maximum(borders[border + 1], end + SHORTEST_WORD_SECONDS)
    return np.maximum.accumulate(borders.ravel()[1:-1]).clip(0, seconds).reshape(-1, 2)


def within_speech(window: Window, times: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return the words' times without the long pauses that alignment has put inside them."""
    kept = [_without_long_pauses(window, start, end) for start, end in times]
    for index, ((start, end), (next_start, next_end)) in enumerate(pairwise(list(kept))):
        if next_start - end >= WORD_PAUSE_SECONDS and window.is_steady(start, end + FRAME_SECONDS):
            middle = (next_start + next_end) / 2  # it was put into the silence, so it belongs with the next word
            kept[index : index + 2] = (next_start, middle), (middle, next_end)
    return kept


def _without_long_pauses(window: Window, start: float, end: float) -> tuple[float, float]:
    """Return a word's times within one stretch of speech. Alignment gives every moment to some token, pauses too."""
    is_first = start == 0
    if is_first and window.start:  # the pause began before the window did
        start, _ = window.speech_within(start, end)
    inside = window.part(frames(start), frames(end))
    below = CLEAR_VOICE if inside.clear_seconds() else MAYBE_SPEECH
    pauses = [frame for pause in inside.pauses(frames(WORD_PAUSE_SECONDS), below) for frame in pause]
    stretches = [(first, stop) for first, stop in list(pairwise([0, *pauses, len(inside.voice)]))[::2] if first < stop]
    if not (pauses and stretches):
        return start, end
    # A token's attention begins where the word before ends, so a pause is far more often before its word than after.
    speech_resumes = window.speech_seconds(end, end + SHORTEST_WORD_FRAMES * FRAME_SECONDS) > 0
    if stretches[-1][1] <= frames(FADE_SECONDS) and speech_resumes:  # all that lies before the pause is the word before
        return end - SHORTEST_WORD_FRAMES * FRAME_SECONDS, end
    if is_first and speech_resumes and window.clear_seconds(start + stretches[-1][0] * FRAME_SECONDS, end):
        stretches = stretches[-1:]  # what came earlier may be music
    first, stop = max(stretches, key=lambda stretch: (min(stretch[1] - stretch[0], SHORTEST_WORD_FRAMES), stretch))
    return start + max(0, first - 2) * FRAME_SECONDS, min(end, start + (stop + 1) * FRAME_SECONDS)
