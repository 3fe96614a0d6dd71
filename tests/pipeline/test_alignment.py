import numpy as np
import pytest
from transformers.models.whisper.generation_whisper import _dynamic_time_warping

from asr.pipeline.alignment import dtw


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (12, 5), (30, 200)])
def test_time_warping_equals_transformers(shape):
    costs = np.random.default_rng(0).standard_normal(shape)
    tokens, rows = _dynamic_time_warping(costs)
    assert dtw(costs).tolist() == [rows[tokens == token].min() for token in range(len(costs))]
