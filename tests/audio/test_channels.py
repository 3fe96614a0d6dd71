"""Mixing channels down, and taking them one at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from asr.audio import SAMPLE_RATE, Recording
from asr.audio.channels import mix_down
from asr.core.errors import InputError
from tests import recordings
from tests.audio.listening import hear
from tests.recordings import channels, gain, join

AGENT, CUSTOMER = (recordings.speech(name)[: 6 * SAMPLE_RATE] for name in ("garden", "train"))


def test_the_mix_is_the_average():
    assert_allclose(hear(channels(AGENT, CUSTOMER)).samples, (AGENT + CUSTOMER) / 2, atol=0.01)


def test_channels_that_cancel_are_not_averaged(tmp_path):
    file = recordings.write(tmp_path / "x.wav", channels(join(AGENT, CUSTOMER), join(AGENT, -CUSTOMER)))
    assert_allclose(hear(file).samples, join(AGENT, CUSTOMER), atol=1e-4)


def test_silent_channels_do_not_dilute_the_mix(tmp_path):
    file = recordings.write(tmp_path / "x.wav", channels(*[recordings.silence(1)] * 7, AGENT))
    assert_allclose(hear(file).samples, AGENT / 2, atol=1e-3)


def test_a_call_with_a_side_on_each_channel(tmp_path):
    call = channels(AGENT, join(recordings.silence(7), CUSTOMER))
    file = recordings.write(tmp_path / "x.wav", call, codec="pcm_alaw", rate=8000)
    mix, first, second = (hear(file, channel=channel) for channel in (None, 0, 1))
    assert (mix.time_of(AGENT), mix.time_of(CUSTOMER)) == (first.time_of(AGENT), second.time_of(CUSTOMER)) == (0, 7)
    assert np.abs(join(first.between(6.1, 13), second.between(0, 6.9))).max() < 0.001
    assert first.warnings == second.warnings == []


@pytest.mark.parametrize(
    ("scales", "carrier"), [((1, 1), 0), ((1, -1), 0), ((0.5, 1), 0), ((1, 0.01), 0), ((0.1, 1), 1), ((0.1, 1, 1), 1)]
)
def test_exactly_one_of_several_copies_is_heard(scales, carrier):
    copies = channels(*(scale * AGENT for scale in scales))
    for channel in range(len(scales)):
        heard = hear(copies, channel=channel)
        assert_allclose(heard.samples, copies[channel] * (channel == carrier), atol=1e-6)
        assert heard.codes == ([] if channel == carrier else ["duplicate_channel"])


def test_copies_with_noise_of_their_own():
    copies = channels(*(AGENT + recordings.noise(6, -55, seed) for seed in (1, 2)))
    assert np.abs(hear(copies, channel=1).samples).max() < 0.01


def test_a_shared_greeting_does_not_hide_what_follows():
    call = channels(join(AGENT, AGENT), join(AGENT, gain(CUSTOMER, -30)))
    assert_array_equal(hear(call, channel=0).samples, call[0])
    assert_array_equal(hear(call, channel=1).samples, join(recordings.silence(6), gain(CUSTOMER, -30)))


def test_each_side_keeps_its_own_voice_when_it_leaks_into_the_other():
    call = channels(join(AGENT, gain(CUSTOMER, -20)), join(gain(AGENT, -20), CUSTOMER))
    assert_array_equal(hear(call, channel=0).samples, join(AGENT, recordings.silence(6)))
    assert_array_equal(hear(call, channel=1).samples, join(recordings.silence(6), CUSTOMER))


def test_a_channel_that_is_not_there():
    with pytest.raises(InputError, match="no channel 1; it has 1"):
        Recording(recordings.path("word"), channel=1)


@pytest.mark.parametrize("suffix", [".wav", ".m4a"])
def test_surround_sound_is_mixed_for_its_dialogue(tmp_path, suffix):
    music, rumble = recordings.chord(6), np.sin(np.arange(6 * SAMPLE_RATE) / 50, dtype=np.float32) / 2
    file = recordings.write(tmp_path / f"x{suffix}", channels(music, music, AGENT, rumble, music, music))
    heard = hear(file).between(0, 6)
    assert np.corrcoef(heard, AGENT)[0, 1] > 0.9 > 0.5 > np.corrcoef(4 * music + rumble + AGENT, AGENT)[0, 1]


def test_six_microphones_that_are_labelled_as_surround_sound(tmp_path):
    idle = recordings.noise(6, -70)
    file = recordings.write(tmp_path / "x.wav", channels(idle, idle, idle, AGENT, idle, idle))
    assert np.corrcoef(hear(file).samples, AGENT)[0, 1] > 0.99


@pytest.mark.parametrize("decibels", [6, 25])
@pytest.mark.parametrize("seeds", [[0] * 7, range(7)], ids=["one surf", "a surf for each"])
def test_loud_surf_around_the_dialogue_is_left_out(tmp_path, decibels, seeds):
    quiet = gain(AGENT, -25)
    surf = [recordings.noise(6, 20 * np.log10(quiet.std()) + decibels, seed) for seed in seeds]
    file = recordings.write(tmp_path / "x.wav", channels(*surf[:2], quiet, recordings.silence(6), *surf[3:]))
    assert_allclose(hear(file).samples, quiet, atol=1e-4)


@pytest.mark.parametrize("ambience_decibels", [-80, -25])
def test_speech_off_centre_is_heard_between_the_dialogue(tmp_path, ambience_decibels):
    line, reply = AGENT[: 3 * SAMPLE_RATE], CUSTOMER[: 4 * SAMPLE_RATE]
    centre = join(line, recordings.noise(5, ambience_decibels))
    left, idle = join(recordings.silence(4), reply), recordings.silence(8)
    heard = hear(recordings.write(tmp_path / "x.wav", channels(left, idle, centre, idle, idle, idle)))
    assert np.corrcoef(heard.between(0, 3), line)[0, 1] > 0.99
    assert np.corrcoef(heard.between(4, 8), reply)[0, 1] > 0.95


def test_in_a_stream_the_other_channels_do_not_add_up():
    surf = recordings.noise(6, 20 * np.log10(AGENT.std()) + 6)
    block = channels(surf, surf, AGENT, recordings.silence(6), *[surf] * 4)
    mix = mix_down(block, ["FL", "FR", "FC", "LFE", "BL", "BR", "SL", "SR"])
    assert_allclose(mix, AGENT + surf / 10, atol=1e-5)
