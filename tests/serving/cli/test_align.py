"""`transcribe align`"""

import json

import pytest

import asr
from tests import recordings

PHRASE, SAID = recordings.path("phrase"), recordings.text("phrase")
LATE_SUBTITLES = f"1\r\n00:01:00,000 --> 00:01:02,000\r\n{SAID}\r\n"


@pytest.fixture
def subtitles(tmp_path):
    (tmp_path / "phrase.srt").write_bytes(LATE_SUBTITLES.encode("utf-8-sig"))
    return tmp_path / "phrase.srt"


def test_it_prints_json_with_words(command, subtitles):
    outcome = command("align", PHRASE, subtitles, "--model", "tiny")
    [segment] = json.loads(outcome.out)["segments"]
    assert (outcome.status, [word["word"].strip() for word in segment["words"]]) == (0, SAID.split())


def test_the_aligner_is_the_only_model_loaded_and_the_text_is_left_alone(command, subtitles, tmp_path):
    outcome = command("align", PHRASE, subtitles, "--aligner", "tiny", "-o", tmp_path)
    assert outcome.status == 0 and outcome.err.count("Model ") == 1
    assert subtitles.read_bytes() == LATE_SUBTITLES.encode("utf-8-sig")
    fixed = asr.read_transcript(tmp_path / "phrase.vtt")
    assert fixed.text == SAID and fixed.segments[0].start < 1


def test_a_text_of_another_recording_fails_and_writes_nothing(command, subtitles, tmp_path):
    outcome = command("align", recordings.path("train"), subtitles, "--model", "tiny", "-o", tmp_path / "out")
    assert outcome.status == 1 and "does not match the audio" in outcome.errors[0]
    assert not list((tmp_path / "out").glob("train.*"))


def test_bad_input_is_refused_before_a_model_is_loaded(command, subtitles, tmp_path):
    for arguments, status, cause in [
        ((PHRASE, tmp_path / "none.txt"), 1, "none.txt: No such file"),
        ((tmp_path / "none.wav", subtitles), 1, "none.wav: no such file"),
        ((subtitles, PHRASE), 1, "not a text file"),
        ((PHRASE, subtitles, "-o", tmp_path, "-f", "srt"), 2, "which is the input"),
    ]:
        outcome = command("align", *arguments, "--model", "no-such-model")
        assert outcome.status == status and cause in outcome.errors[0]
