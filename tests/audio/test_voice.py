"""Voice activity finds speech at any level, and little else."""

import numpy as np
import pytest

from asr.audio import VoiceDetector
from tests import recordings
from tests.recordings import chord, gain, join, noise, silence

FRAME = VoiceDetector.FRAME_SAMPLES
LOUD, OTHER, WORD = (recordings.speech(name) for name in ("phrase", "train", "word"))


def whole_frames(samples):
    return np.pad(samples, (0, -len(samples) % FRAME))


def speech_share(samples, before=None):
    """The share of `samples` that is taken for speech, when it follows `before`."""
    detector = VoiceDetector()
    if before is not None:
        detector.probabilities(whole_frames(before))
    return (detector.probabilities(whole_frames(samples)) > 0.5).mean()


@pytest.mark.parametrize("decibels", [0, -40, -60])
def test_speech_at_any_level(decibels):
    assert speech_share(gain(OTHER, decibels)) > 0.8


def test_a_quiet_speaker_a_second_after_a_loud_one():
    assert speech_share(gain(OTHER[:32_000], -40), before=join(LOUD, silence(1))) > 0.8


@pytest.mark.parametrize("before", [silence(0), noise(120, -90), chord(120)], ids=["alone", "silence", "music"])
@pytest.mark.parametrize("decibels", [0, -40])
def test_a_lone_word(before, decibels):
    assert speech_share(gain(WORD, decibels), before=join(before, silence(1))) > 0.3


@pytest.mark.parametrize(
    "samples",
    [silence(10), silence(10) + 0.01, noise(10, -96), noise(10, -60), join(silence(5), noise(5, -50))],
    ids=["silence", "offset", "dither", "room", "room after silence"],
)
def test_quiet_is_not_levelled_into_speech(samples):
    assert speech_share(samples) == 0


def test_the_split_into_blocks_does_not_matter():
    samples = whole_frames(join(LOUD, silence(6), gain(OTHER, -40), chord(5), WORD))
    whole = VoiceDetector().probabilities(samples)
    assert (whole.dtype, whole.shape) == (np.float32, (len(samples) // FRAME,))
    detector = VoiceDetector()
    blocks = np.split(samples, FRAME * np.array([0, 1, 2, 30, 125, 126, 250, 600]))
    np.testing.assert_allclose(join(*map(detector.probabilities, blocks)), whole, atol=1e-5)


def test_part_of_a_frame_is_refused():
    with pytest.raises(ValueError, match="whole number"):
        VoiceDetector().probabilities(silence(1))
