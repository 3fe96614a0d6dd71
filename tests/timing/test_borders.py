import numpy as np
import pytest
from transformers.models.whisper.generation_whisper import _dynamic_time_warping

from asr.audio.window import FRAME_SAMPLES, Window, frames
from asr.timing.borders import fit_to_sound, within_speech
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
