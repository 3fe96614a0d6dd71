import numpy as np
import pytest

from asr.audio.window import FRAME_SAMPLES, Window, frames
from asr.pipeline.cutter import CutRules, Cutter, cut_again

MAX_FRAMES = frames(30)


def cut(samples, voice, block_frames, rules):
    cutter = Cutter(0.0, rules)
    edges = np.arange(block_frames, len(voice), block_frames)
    blocks = zip(np.split(samples, edges * FRAME_SAMPLES), np.split(voice, edges), strict=True)
    return [window for block in blocks for window in cutter.add(*block)] + cutter.finish()


@pytest.mark.parametrize("seed", range(60))
def test_all_speech_is_exactly_one_windows_own_on_the_recordings_clock(seed):
    random = np.random.default_rng(seed)
    lengths = random.choice([1, 5, 12, 40, 100, 400, 900, 1500], 16)
    voice = np.repeat(np.resize([seed % 2, 1 - seed % 2], len(lengths)), lengths).astype(np.float32)
    samples = random.standard_normal(len(voice) * FRAME_SAMPLES, dtype=np.float32)
    skips, has_lead_in = random.random(2) < [0.5, 0.8]
    rules = CutRules(max_frames=MAX_FRAMES, skips_non_speech=skips, lead_in_frames=47 * has_lead_in)
    windows = cut(samples, voice, int(random.integers(20, 900)), rules)

    times_owned = np.zeros(len(voice))
    for before, window in zip([None, *windows], windows, strict=False):
        first = frames(window.start)
        assert window.lead_in_frames < len(window.voice) <= MAX_FRAMES and (window.voice.any() or not skips)
        assert np.array_equal(window.samples, samples[first * FRAME_SAMPLES :][: len(window.samples)])
        assert bool(window.lead_in_frames) == bool(before and before.is_continued)
        times_owned[first + window.lead_in_frames : first + len(window.voice)] += 1
    assert times_owned.max() == 1 and times_owned[(voice == 1) | (not skips)].all()
    assert not windows[-1].is_continued


@pytest.mark.parametrize("lead_in_frames", [0, 47])
def test_a_window_that_is_cut_again_still_meets_its_neighbours(lead_in_frames):
    voice = np.r_[np.ones(700), np.zeros(40)].astype(np.float32)
    window = Window(10, np.ones(len(voice) * FRAME_SAMPLES, np.float32), voice, lead_in_frames=50, is_continued=True)
    first, *_, last = cut_again(window, CutRules(max_frames=400, lead_in_frames=lead_in_frames))
    assert (first.start + first.lead_in_seconds, first.lead_in_frames > 0) == (pytest.approx(11.6), lead_in_frames > 0)
    assert last.is_continued == (lead_in_frames > 0)
