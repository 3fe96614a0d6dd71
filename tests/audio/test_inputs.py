"""What is accepted, and what is refused with which reason."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from asr.audio import SAMPLE_RATE, Recording, frames
from asr.core.errors import InputError, OptionError
from tests import recordings
from tests.audio.listening import hear

PHRASE = recordings.speech("phrase")
PHRASE_SECONDS = len(PHRASE) / SAMPLE_RATE


@pytest.mark.parametrize("name", recordings.MANIFEST)
def test_samples_decode_exactly(name):
    heard = hear(recordings.path(name))
    np.testing.assert_array_equal(heard.samples, recordings.speech(name))
    assert heard.seconds == pytest.approx(recordings.MANIFEST[name]["duration"], abs=0.001)
    assert heard.warnings == []


@pytest.mark.parametrize(
    ("suffix", "codec", "rate"),
    [
        (".wav", "pcm_u8", 11_025),
        (".wav", "pcm_s24le", 96_000),
        (".wav", "pcm_mulaw", 8000),
        (".m4a", "aac", 48_000),
        (".mp3", "libmp3lame", 44_100),
        (".ogg", "libopus", 48_000),
        (".webm", "libopus", 48_000),
    ],
)
def test_only_the_bytes_identify_a_format(tmp_path, suffix, codec, rate):
    file = recordings.write(tmp_path / f"x{suffix}", recordings.channels(PHRASE, PHRASE), codec=codec, rate=rate)
    heard = hear(file.rename(tmp_path / "x.txt"))
    assert heard.time_of(PHRASE) == pytest.approx(0, abs=0.01)
    assert heard.seconds == pytest.approx(PHRASE_SECONDS, abs=0.03)
    assert heard.warnings == []


def test_resampling_leaves_no_seams_and_no_aliases(tmp_path):
    def tone(hertz, rate):
        return 0.4 * np.sin(2 * np.pi * hertz * np.arange(10 * rate) / rate)

    soundfile.write(tmp_path / "x.wav", tone(440, 44_100) + tone(12_000, 44_100), 44_100)
    np.testing.assert_allclose(hear(tmp_path / "x.wav").samples[99:-99], tone(440, SAMPLE_RATE)[99:-99], atol=1e-3)


@pytest.mark.parametrize("suffix", [".ul", ".al"])
def test_the_name_identifies_headerless_g711(tmp_path, suffix):
    upload = recordings.write(tmp_path / f"x{suffix}", PHRASE).rename(tmp_path / "upload")
    heard = hear(upload, name=f"CALL{suffix.upper()}")
    assert heard.time_of(PHRASE) == 0
    assert heard.seconds == pytest.approx(PHRASE_SECONDS, abs=0.001)


def test_a_wav_header_outranks_a_g711_name(tmp_path):
    assert hear(recordings.write(tmp_path / "x.wav", PHRASE), name="x.ul").seconds == PHRASE_SECONDS


@pytest.mark.parametrize("name", ["concat:a.flac", "100%d.flac", "pipe:0"])
def test_a_file_name_is_never_a_url(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(recordings.path("phrase").read_bytes())
    np.testing.assert_array_equal(hear(name).samples, PHRASE)


@pytest.mark.parametrize(
    "playlist",
    ["ffconcat version 1.0\nfile a.ts\n", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\na.ts\n#EXT-X-ENDLIST\n"],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    recordings.write(tmp_path / "a.ts", PHRASE)
    Path("list.m3u8").write_text(playlist)
    with pytest.raises(InputError, match="not audio"):
        Recording("list.m3u8")


@pytest.mark.parametrize("suffix", [".flac", ".mp3"])
def test_cover_art_and_tags_that_are_not_utf8(tmp_path, suffix):
    heard = hear(recordings.write_with_cover_art(tmp_path / f"x{suffix}", PHRASE))
    assert heard.time_of(PHRASE) == 0
    assert heard.warnings == []


def test_the_default_track_is_used_unless_another_is_named(tmp_path):
    word = recordings.speech("word")
    file = recordings.write_video(tmp_path / "x.mkv", [word, PHRASE], default_track=1)
    np.testing.assert_array_equal(hear(file).samples, PHRASE)
    np.testing.assert_array_equal(hear(file, track=0).samples, word)
    with pytest.raises(InputError, match=r"no audio track 2; it has 0 \(.*\), 1 \(.*default\)"):
        Recording(file, track=2)


def test_no_samples_is_valid(tmp_path):
    for source in recordings.write(tmp_path / "x.wav", recordings.silence(0)), recordings.silence(0):
        heard = hear(source)
        assert (len(heard.samples), heard.seconds, heard.warnings) == (0, 0, [])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda file: None, "no such file"),
        (Path.mkdir, "is a folder"),
        (Path.touch, "the file is empty"),
        (lambda file: file.write_text("Dear diary,\n" * 500), "not audio"),
        (lambda file: file.write_bytes(np.random.default_rng(0).bytes(50_000)), "not audio"),
        (lambda file: soundfile.write(file, PHRASE, 1, format="WAV"), "not audio that can be decoded"),
        (recordings.write_video, "a video with no sound"),
        (lambda file: recordings.cut_off(recordings.write(file, PHRASE)), "the MP4 index is missing"),
    ],
)
def test_a_bad_file_is_refused_by_name_with_the_cause(tmp_path, make, cause):
    make(tmp_path / "x.mp4")
    with pytest.raises(InputError, match=f"^talk.txt: {cause}[^\n]*$"):
        Recording(tmp_path / "x.mp4", name="talk.txt")


def test_a_file_that_may_not_be_read(monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "open", refuse)  # a mode would not stop root
    with pytest.raises(InputError, match="no permission"):
        Recording(recordings.path("word"))


@pytest.mark.parametrize(
    "samples",
    [
        PHRASE,
        PHRASE.astype(np.float64)[None],
        np.stack([PHRASE, PHRASE], axis=1),
        (PHRASE * 2**15).astype(np.int16),
        (PHRASE * 2**31).astype(np.int32),
        torch.tensor(PHRASE, requires_grad=True)[None],
    ],
)
def test_arrays(samples):
    heard = hear(samples)
    np.testing.assert_array_equal(heard.samples, PHRASE, strict=True)
    assert heard.seconds == PHRASE_SECONDS


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.zeros((16_000, 80)), "shape"),
        (np.zeros((1, 1, 9)), "shape"),
        (np.zeros(9, np.int64), "float, int16"),
        (np.array([0, np.nan]), "not finite"),
        (np.array([0, -np.inf], np.float16), "not finite"),
    ],
)
def test_bad_arrays(samples, cause):
    with pytest.raises(InputError, match=cause):
        hear(samples)


@pytest.mark.parametrize("rate", [8000, 44_100, 48_000])
@pytest.mark.parametrize(
    "form", [lambda *pair: pair, lambda *pair: pair[::-1], lambda array, rate: {"array": array, "sampling_rate": rate}]
)
def test_an_array_brings_its_rate(tmp_path, rate, form):
    file = recordings.write(tmp_path / "x.wav", recordings.channels(PHRASE, PHRASE), rate=rate)
    np.testing.assert_allclose(hear(form(*soundfile.read(file))).samples, hear(file).samples, atol=1e-4)


def test_amr_pauses_are_silence_and_not_damage(tmp_path):
    speech_frame, comfort_noise, no_data = b"\x04" + bytes(12), b"\x44" + bytes(5), b"\x7c"
    (tmp_path / "x.amr").write_bytes(b"#!AMR\n" + (speech_frame * 50 + (comfort_noise + no_data * 9) * 15) * 2)
    heard = hear(tmp_path / "x.amr")
    assert heard.seconds == pytest.approx(8, abs=0.01) and heard.warnings == []


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".webm", ".ts", ".ul"])
def test_start_seeks_and_keeps_the_clock(tmp_path, monkeypatch, suffix):
    file = recordings.write(tmp_path / f"x{suffix}", recordings.join(recordings.noise(41, -60), PHRASE))
    expected, packets, decode = hear(file), [], frames._try_decode
    monkeypatch.setattr(frames, "_try_decode", lambda *given: packets.append(1) or decode(*given))
    hear(file)
    all_packets = len(packets)
    heard = hear(file, start=40)
    assert len(packets) - all_packets < all_packets / 4 and heard.warnings == []
    assert heard.time_of(PHRASE) + 40 == pytest.approx(expected.time_of(PHRASE), abs=0.02)
    assert heard.seconds == hear(file, start=500).seconds == pytest.approx(expected.seconds, abs=0.02)


@pytest.mark.parametrize("suffix", [".ogg", ".ts", ".mp3"])
def test_start_within_the_second_of_two_joined_files(tmp_path, suffix):
    parts = (recordings.noise(33, -60), 48_000), (recordings.join(recordings.noise(35, -60), PHRASE), 48_000)
    file = recordings.write_joined(tmp_path / f"x{suffix}", *parts)
    assert hear(file, start=60).time_of(PHRASE) + 60 == pytest.approx(hear(file).time_of(PHRASE), abs=0.06)


@pytest.mark.parametrize("part", [{"start": -1}, {"start": float("nan")}, {"start": 2, "end": 2}])
def test_an_impossible_part(part):
    with pytest.raises(OptionError):
        hear(PHRASE, **part)


def test_blocks_are_even_and_memory_does_not_grow(tmp_path):
    file = recordings.write(tmp_path / "x.wav", recordings.noise(300, -20))  # 19 MB as floats
    tracemalloc.start()
    lengths = [len(block) for block in Recording(file).blocks()]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert lengths == [8 * SAMPLE_RATE] * 37 + [4 * SAMPLE_RATE]
    assert peak_bytes < 3e6


def test_closing_stops_the_blocks():
    recording = Recording(recordings.path("garden"))
    blocks = recording.blocks()
    next(blocks)
    recording.close()
    assert list(blocks) == []


def test_torch_is_never_imported():
    code = "import sys, numpy, asr.audio as a; a.VoiceDetector().probabilities(numpy.ones(512))"
    code += "; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=recordings.SAMPLES.parent).strip() == b"False"
