import librosa
import numpy as np
import pytest

from asr.features.mel import mel_filters


@pytest.mark.parametrize(("bins", "fft_samples"), [(80, 400), (128, 400), (128, 512)])
def test_filters_match_librosa(bins, fft_samples):
    expected = librosa.filters.mel(sr=16_000, n_fft=fft_samples, n_mels=bins)
    np.testing.assert_allclose(mel_filters(bins, fft_samples, 16_000).T, expected, atol=1e-8)
