"""Resuming a long recording from a checkpoint."""

import pytest

from asr import Transcriber
from asr.audio import silero
from asr.engine.engine import EngineThread
from tests import recordings
from tests.systems import WINDOWS


@pytest.fixture(scope="module")
def tiny():
    with Transcriber("tiny") as transcriber:
        yield transcriber


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    """A recording of over a minute, its transcript, and the content of its checkpoint."""
    folder = tmp_path_factory.mktemp("checkpoint")
    parts = recordings.speech("garden", "train"), recordings.silence(30), recordings.speech("kitchen")
    audio = recordings.write(folder / "long.flac", recordings.join(*parts, recordings.silence(10)))
    transcript = tiny.transcribe(audio, word_timestamps=True, checkpoint=folder / "checkpoint")
    assert WINDOWS or (folder / "checkpoint").stat().st_mode & 0o777 == 0o600
    return audio, transcript, (folder / "checkpoint").read_bytes()


@pytest.fixture
def asked(monkeypatch):
    """The requests that reach the engine."""
    requests, submit = [], EngineThread.submit
    monkeypatch.setattr(EngineThread, "submit", lambda engine, each: requests.append(each) or submit(engine, each))
    return requests


def test_a_whole_checkpoint_gives_the_transcript_with_no_model(tiny, finished, asked, tmp_path, monkeypatch):
    audio, transcript, content = finished
    (tmp_path / "checkpoint").write_bytes(content)
    monkeypatch.setattr(silero, "_load_session", None)
    resumed = tiny.transcribe(audio, word_timestamps=True, checkpoint=tmp_path / "checkpoint")
    assert resumed == transcript and resumed.spans == transcript.spans and transcript.segments[0].words
    assert not asked


def test_a_torn_and_damaged_checkpoint_is_mended(tiny, finished, asked, tmp_path):
    audio, transcript, content = finished
    assert b" [[50" in content  # a decoding's first token
    (tmp_path / "checkpoint").write_bytes(content[:-20].replace(b" [[50", b" [[10", 1) + b"\0\xff" * 50)
    for is_mended in (False, True):
        asked.clear()
        assert tiny.transcribe(audio, word_timestamps=True, checkpoint=tmp_path / "checkpoint").text == transcript.text
        assert bool(asked) != is_mended


def test_other_options_or_other_audio_take_nothing_from_it(tiny, finished, tmp_path):
    audio, transcript, content = finished
    checkpoint = tmp_path / "checkpoint"
    checkpoint.write_bytes(content)
    brief = tiny.transcribe(audio, word_timestamps=True, max_tokens=4, checkpoint=checkpoint)
    assert len(brief.text) < len(transcript.text) / 2

    checkpoint.write_bytes(content)
    other = recordings.join(recordings.speech("phrase"), recordings.silence(60))
    assert "window" in tiny.transcribe(other, word_timestamps=True, checkpoint=checkpoint).text
    assert not any(line in content for line in checkpoint.read_bytes().splitlines() if line)


def test_a_short_recording_keeps_none(tiny, tmp_path):
    tiny.transcribe(recordings.path("word"), language="en", checkpoint=tmp_path / "checkpoint")
    assert not (tmp_path / "checkpoint").exists()
