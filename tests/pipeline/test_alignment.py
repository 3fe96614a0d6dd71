import numpy as np
import pytest
from whisper.timing import dtw_cpu

from asr.pipeline.alignment import warp


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (12, 5), (30, 200)])
def test_time_warping_equals_openai_whisper(shape):
    costs = np.random.default_rng(0).standard_normal(shape)
    tokens, rows = dtw_cpu(costs)
    assert warp(costs).tolist() == [rows[tokens == token].min() for token in range(len(costs))]
