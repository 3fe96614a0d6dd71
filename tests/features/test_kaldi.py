import kaldi_native_fbank
import kaldiio
import numpy as np
import pytest
import torch

from asr.core.errors import ModelError
from asr.features.kaldi import FilterBank, Normalisation, frame_count
from tests.oracles import sample


@pytest.mark.parametrize(("bins", "window", "scale"), [(80, "povey", 32768), (80, "hamming", 32768), (40, "povey", 1)])
@pytest.mark.parametrize("length", [400, 559, 560, 100_000])
def test_filter_banks_match_kaldi(bins, window, scale, length):
    samples = np.concatenate([sample("garden")[8000:], sample("word")])[:length]
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, window, bins
    kaldi = kaldi_native_fbank.OnlineFbank(options)
    kaldi.accept_waveform(16_000, (samples * scale).tolist())
    expected = np.stack([kaldi.get_frame(index) for index in range(kaldi.num_frames_ready)])

    assert frame_count(length) == len(expected)
    errors = np.abs(FilterBank(bins, window, scale)(torch.from_numpy(samples)).numpy() - expected)
    assert errors.mean() < 5e-5
    assert errors.max() < 2e-2  # bins far below their frame's peak are mostly rounding, on both sides


@pytest.mark.parametrize("length", [0, 399])
def test_a_clip_shorter_than_a_frame_has_one(length):
    features = FilterBank(80, "povey")(torch.zeros(length))
    assert features.shape == (frame_count(length), 80) == (1, 80)
    assert features.isfinite().all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_statistics_that_kaldi_wrote_normalise_their_frames(tmp_path, dtype):
    frames = np.random.default_rng(0).normal([1, -5, 9], [1, 2, 3], (500, 3))
    statistics = np.array([[*frames.sum(0), len(frames)], [*np.square(frames).sum(0), 0]], dtype)
    kaldiio.save_mat(str(tmp_path / "cmvn.ark"), statistics)
    normalised = Normalisation.read(tmp_path / "cmvn.ark")(torch.tensor(frames))
    np.testing.assert_allclose([normalised.mean(0), normalised.std(0, correction=0)], [[0] * 3, [1] * 3], atol=1e-5)


@pytest.mark.parametrize("contents", [None, b"", b" [\n 1 2 3\n 4 5 0 ]\n"])
def test_statistics_that_cannot_be_read_are_named(tmp_path, contents):
    if contents is not None:
        (tmp_path / "cmvn.ark").write_bytes(contents)
    with pytest.raises(ModelError, match=r"cmvn\.ark"):
        Normalisation.read(tmp_path / "cmvn.ark")
