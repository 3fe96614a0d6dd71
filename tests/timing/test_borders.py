from dataclasses import replace

import numpy as np
import pytest
from transformers.models.whisper.generation_whisper import _dynamic_time_warping

from asr.audio import SAMPLE_RATE
from asr.audio.window import FRAME_SAMPLES, Window, frames
from asr.timing.borders import fit_to_sound, within_speech
from asr.timing.refine import refine
from asr.timing.warp import dtw


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (12, 5), (30, 200)])
def test_time_warping_equals_transformers(shape):
    costs = np.random.default_rng(0).standard_normal(shape)
    tokens, rows = _dynamic_time_warping(costs)
    assert dtw(costs).tolist() == [rows[tokens == token].min() for token in range(len(costs))]


def test_the_first_word_is_not_timed_in_music_that_passes_for_a_voice():
    voice = np.zeros(frames(6), np.float32)
    voice[frames(1) : frames(2)] = voice[frames(4) :] = 1
    samples = np.random.default_rng(0).normal(0, 0.1, len(voice) * FRAME_SAMPLES).astype(np.float32)
    window, times = Window(0, samples, voice), [(0, 4.06), (4.06, 4.5), (4.5, 6)]
    assert within_speech(window, times)[0][0] > 3.8
    assert fit_to_sound(window, np.array(times))[0, 0] > 3.8


def spoken_in_tones(sounds, seconds):
    """A loud tone for each vowel and a faint hiss for each consonant, given as (letter, start, end)."""
    clock, random = np.arange(frames(seconds) * FRAME_SAMPLES) / SAMPLE_RATE, np.random.default_rng(0)
    samples = random.normal(0, 1e-4, len(clock))
    for letter, start, end in sounds:
        vowel = sum(np.sin(2 * np.pi * hertz * clock) for hertz in (200, 700, 1500, 2500)) / 8
        samples += ((start <= clock) & (clock < end)) * (vowel if letter == "a" else random.normal(0, 0.03, len(clock)))
    return Window(0, samples.astype(np.float32), np.ones(frames(seconds), np.float32))


@pytest.mark.parametrize(("error", "by_attention"), [(0.1, False), (-0.1, False), (-0.15, True)])
def test_boundaries_move_to_the_sounds_that_the_words_spell(error, by_attention):
    edges = [0.5, 0.6, 0.8, 0.9, 1.1, 1.2, 1.5, 1.7, 1.8]
    sounds = [each for each in zip("sasas-as", edges, edges[1:], strict=False) if each[0] != "-"]
    true = np.array([(0.5, 0.8), (0.8, 1.2), (1.5, 1.8)])
    rough = np.array([(0.3, 0.8), (0.8, 1.35), (1.35, 1.8)]) + error
    refined = refine(spoken_in_tones(sounds, 2.5), [" Sa", " sas,", " as."], rough, by_attention)
    assert np.abs(refined - true).max() < 0.025


@pytest.mark.parametrize("seed", range(10))
def test_refined_times_are_in_order_and_within_the_window_whatever_they_were(seed):
    random = np.random.default_rng(seed)
    seconds, count = random.choice([0.04, 1, 4]), random.integers(1, 30)
    window = spoken_in_tones([("a", 0.2, 0.6)], seconds)
    window = replace(window, samples=window.samples[: -random.integers(1, 300)] * (seed % 3))
    words = random.choice([" a", " strength", "好", " 1,987", "…", " привет"], count).tolist()
    rough = np.sort(random.uniform(0, seconds + 0.5, 2 * count).round(seed % 2)).reshape(-1, 2)
    edges = refine(window, words, rough, by_attention=seed > 4).ravel()
    assert len(edges) == 2 * count and (np.diff([0, *edges, window.seconds]) >= 0).all()
