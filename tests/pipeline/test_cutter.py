import numpy as np
import pytest

from asr.pipeline.cutter import Cutter
from asr.pipeline.window import FRAME_SAMPLES, frames

MAX_FRAMES = frames(30)


def cut(samples, voice, block_frames, by_utterance):
    cutter = Cutter(0.0, MAX_FRAMES, by_utterance)
    edges = np.arange(block_frames, len(voice), block_frames)
    blocks = zip(np.split(samples, edges * FRAME_SAMPLES), np.split(voice, edges), strict=True)
    return [window for block in blocks for window in cutter.add(*block)] + cutter.finish()


@pytest.mark.parametrize("seed", range(20))
def test_all_speech_lies_in_exactly_one_window_on_the_recordings_clock(seed):
    random = np.random.default_rng(seed)
    lengths = random.choice([1, 5, 12, 40, 100, 400, 1500], 16)
    voice = np.repeat(np.resize([seed % 2, 1 - seed % 2], len(lengths)), lengths).astype(np.float32)
    samples = random.standard_normal(len(voice) * FRAME_SAMPLES, dtype=np.float32)
    times_heard = np.zeros(len(voice))
    for window in cut(samples, voice, int(random.integers(20, 900)), by_utterance=seed % 3 == 0):
        first = frames(window.start)
        assert 0 < len(window.voice) <= MAX_FRAMES and window.voice.any()
        assert np.array_equal(window.samples, samples[first * FRAME_SAMPLES :][: len(window.samples)])
        times_heard[first : first + len(window.voice)] += 1
    assert times_heard.max() == 1 and times_heard[voice == 1].all()
