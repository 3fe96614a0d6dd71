"""Speech is where a player has it, whatever has happened to the file."""

import numpy as np
import pytest
import soundfile
from pytest import approx

from asr.audio import SAMPLE_RATE, Recording, clock
from asr.audio.clock import MAX_RANGES_PER_CODE, FaultLog
from asr.core.errors import InputError
from tests import recordings
from tests.audio.listening import hear

FIRST, LAST = recordings.speech("phrase"), recordings.speech("numbers")[: 3 * SAMPLE_RATE]
TALK = recordings.join(FIRST, recordings.speech("garden"), LAST)
TALK_SECONDS = len(TALK) / SAMPLE_RATE
LAST_START = TALK_SECONDS - 3


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".ts"])
def test_audio_that_starts_after_the_picture(tmp_path, suffix):
    heard = hear(recordings.write_video(tmp_path / f"x{suffix}", [FIRST], audio_delay=5))
    assert heard.time_of(FIRST) == approx(5, abs=0.01)
    assert heard.warnings == []


@pytest.mark.parametrize("suffix", [".ts", ".webm", ".m4a"])
def test_a_gap_counts_as_silence(tmp_path, suffix):
    heard = hear(recordings.write_with_gap(tmp_path / f"x{suffix}", TALK, 3, 6))
    assert heard.time_of(LAST) - heard.time_of(FIRST) == approx(LAST_START, abs=0.02)
    assert not heard.between(3.2, 5.9).any()
    [gap] = heard.warnings
    assert (gap.code, gap.start, gap.end) == ("gap", approx(3, abs=0.15), approx(6, abs=0.15))


def test_a_long_gap_comes_in_ordinary_blocks(tmp_path):
    recording = Recording(recordings.write(tmp_path / "x.mkv", TALK, retime=lambda t: t + 1800 * (t > 3)))
    assert max(map(len, recording.blocks())) == 8 * SAMPLE_RATE
    assert recording.seconds == approx(1800 + TALK_SECONDS, abs=0.01)


def test_a_gap_past_the_bound_is_left_out(tmp_path):
    heard = hear(recordings.write(tmp_path / "x.mkv", TALK, retime=lambda t: t + 7200 * (t > 3)))
    np.testing.assert_array_equal(heard.samples, TALK)
    assert heard.codes == ["clock_jump"]


def test_the_sum_of_gaps_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "MAX_FILLED_SECONDS", 25)
    heard = hear(recordings.write(tmp_path / "x.mkv", TALK, retime=lambda t: t + 10 * (t // 4)))
    assert heard.seconds == approx(TALK_SECONDS + 20, abs=0.01)
    assert heard.codes == ["gap", "gap", "clock_jump"]


@pytest.mark.parametrize(
    "retime",
    [lambda t: t + 0.03 * np.sin(50 * t) ** 2, lambda t: max(t, 5.5) if t > 5 else t],
    ids=["jitter", "a late burst"],
)
def test_uneven_timestamps_change_no_sample(tmp_path, retime):
    heard = hear(recordings.write(tmp_path / "x.mkv", TALK, retime=retime))
    np.testing.assert_array_equal(heard.samples, TALK)
    assert heard.warnings == []


@pytest.mark.parametrize("speed", [0.998, 1.002])
def test_a_sound_card_that_runs_slow_or_fast_does_not_drift(tmp_path, speed):
    samples = recordings.join(recordings.silence(300), FIRST)
    heard = hear(recordings.write(tmp_path / "x.mkv", samples, retime=lambda t: t * speed), start=290)
    assert 290 + heard.time_of(FIRST) == approx(300 * speed, abs=0.11)
    assert heard.warnings == []


@pytest.mark.parametrize("suffix", [".mp3", ".aac", ".ts", ".ogg"])
def test_joined_files_of_different_formats(tmp_path, suffix):
    parts = (FIRST, 24_000), (recordings.channels(LAST, LAST), 48_000)
    heard = hear(recordings.write_joined(tmp_path / f"x{suffix}", *parts))
    assert heard.time_of(FIRST) == approx(0, abs=0.1)
    assert heard.time_of(LAST) == approx(len(FIRST) / SAMPLE_RATE, abs=0.15)
    assert heard.warnings == []


@pytest.mark.parametrize("length_bytes", [0, 4096, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_header_with_the_wrong_length(tmp_path, length_bytes):
    heard = hear(recordings.misstate_wav_length(recordings.write(tmp_path / "x.wav", FIRST), length_bytes))
    np.testing.assert_array_equal(heard.samples, FIRST)
    assert heard.warnings == []


def test_a_chunk_after_the_samples_is_not_audio(tmp_path):
    file = recordings.write(tmp_path / "x.wav", FIRST)
    file.write_bytes(file.read_bytes() + b"note\x08\0\0\0not loud")
    np.testing.assert_array_equal(hear(file).samples, FIRST)


def test_browser_webm_with_no_duration(tmp_path):
    file = recordings.write(tmp_path / "x.webm", FIRST, options={"live": "1"})
    with Recording(file) as recording:
        assert recording.expected_seconds is None
    heard = hear(file)
    assert (heard.seconds, heard.warnings) == (approx(len(FIRST) / SAMPLE_RATE, abs=0.02), [])


@pytest.mark.parametrize(
    ("suffix", "options"),
    [(suffix, {}) for suffix in (".wav", ".flac", ".mp3", ".ogg", ".webm")]
    + [(".webm", {"live": "1"}), (".m4a", {"movflags": "faststart"})],
)
def test_a_cut_off_file_gives_what_it_holds(tmp_path, suffix, options):
    heard = hear(recordings.cut_off(recordings.write(tmp_path / f"x{suffix}", TALK, options=options)))
    assert heard.time_of(FIRST) == approx(0, abs=0.01)
    assert heard.seconds == approx(TALK_SECONDS * 2 / 3, abs=1)
    assert (heard.codes[-1], heard.warnings[-1].start) == ("cut_off", approx(heard.seconds, abs=0.01))


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("suffix", [".m4a", ".mp3", ".aac", ".flac", ".ogg", ".ts"])
def test_speech_after_damage_is_on_time(tmp_path, suffix, zeros):
    heard = hear(recordings.damage(recordings.write(tmp_path / f"x{suffix}", TALK), 0.4, 0.5, zeros=zeros))
    assert heard.time_of(FIRST) == approx(0, abs=0.1)
    assert heard.time_of(LAST) == approx(LAST_START, abs=0.2)
    assert set(heard.codes) <= {"damaged_audio", "gap"}
    assert any(4 < notice.start < 0.45 * TALK_SECONDS < notice.end < 9 for notice in heard.warnings)


def test_a_file_that_is_all_damage_is_an_error(tmp_path):
    file = recordings.write(tmp_path / "x.m4a", FIRST, options={"movflags": "faststart"})
    recordings.damage(file, (file.read_bytes().index(b"mdat") + 5) / file.stat().st_size, 1, zeros=True)
    with pytest.raises(InputError, match="decoded"):
        hear(file)


def test_wild_samples_in_a_file_are_tamed(tmp_path):
    soundfile.write(tmp_path / "x.wav", np.array([0.5, np.nan, np.inf, -1e30]), SAMPLE_RATE, subtype="FLOAT")
    assert hear(tmp_path / "x.wav").samples.tolist() == [0.5, 0, 4, -4]


@pytest.mark.parametrize(("start", "end"), [(1.5, 10.25), (9, None), (0, 99), (99, None)])
def test_a_part(tmp_path, start, end):
    for source in TALK, recordings.write(tmp_path / "x.flac", TALK):
        heard = hear(source, start=start, end=end)
        np.testing.assert_array_equal(heard.samples, hear(TALK).between(start, end or 99))
        assert heard.seconds == min(end or 99, TALK_SECONDS)


def test_faults_outside_the_part_are_not_reported(tmp_path):
    file = recordings.write_with_gap(tmp_path / "x.mkv", TALK, 3, 6)
    assert [hear(file, **part).codes for part in ({"end": 2.5}, {"start": 7}, {"start": 4})] == [[], [], ["gap"]]


def test_warnings_are_merged_and_bounded():
    faults = FaultLog()
    for start in [0, 1.5, *range(10, 1000, 10)]:
        faults.add("gap", "missing", start, start + 1)
    assert len(faults.notices) == MAX_RANGES_PER_CODE
    assert (faults.notices[0].start, faults.notices[0].end, faults.notices[-1].end) == (0, 2.5, 991)
