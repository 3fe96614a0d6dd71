import io

import numpy as np
import pytest

from asr.audio import Recording, as_samples
from asr.audio.chunks import ChunkResampler, read_container
from tests import recordings
from tests.recordings import RATE, channels, silence, speech


class Pipe(io.RawIOBase):
    """Gives a few hundred bytes at a time, and cannot seek."""

    def __init__(self, data):
        self.data = io.BytesIO(data)

    def read(self, size):
        return self.data.read(min(size, 300))


@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".ogg", ".webm", ".aac", ".ts", ".flac"])
def test_a_container_is_decoded_as_it_arrives(tmp_path, suffix):
    samples = speech("garden", "train")
    data = recordings.write(tmp_path / f"a{suffix}", channels(samples, silence(1)), rate=48_000).read_bytes()
    pipe, seconds, most_behind = Pipe(data), 0, 0
    for chunk, rate in read_container(pipe, "a pipe"):
        most_behind = max(most_behind, pipe.data.tell() / len(data) * len(samples) / RATE - seconds)
        seconds += len(chunk) / rate
    assert seconds == pytest.approx(len(samples) / RATE, abs=0.15) and most_behind < 2.5


@pytest.mark.parametrize("length_bytes", [0, 1000, 2**31 - 1])
def test_a_wav_header_cannot_know_the_length(tmp_path, length_bytes):
    file = recordings.misstate_wav_length(recordings.write(tmp_path / "a.wav", speech("phrase")), length_bytes)
    assert sum(len(chunk) for chunk, _ in read_container(Pipe(file.read_bytes()), "")) == len(speech("phrase"))


def test_chunks_are_resampled_as_the_whole_is():
    samples, resampler = speech("phrase"), ChunkResampler()
    parts = [resampler.convert(as_samples(chunk, 22_050)) for chunk in np.array_split(samples, 77)]
    [whole] = Recording(as_samples(samples, 22_050)).blocks()
    np.testing.assert_allclose(np.concatenate([*parts, resampler.flush()]), whole, atol=1e-6)
