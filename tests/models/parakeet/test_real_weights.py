"""The published checkpoint, on the faults that it is known for. tests/pipeline/test_hard_audio.py runs it too."""

from base64 import b64encode
from pathlib import Path

import pytest
import transformers
from starlette.testclient import TestClient

import asr
from asr.loading.hub import find_model
from serving.http.app import create_app
from serving.http.service import Service
from serving.http.settings import ServerSettings
from tests import recordings
from tests.models.parakeet.checkpoints import oracle_tokens
from tests.pipeline.expectations import assert_text
from tests.recordings import RATE, join, silence, speech, text
from tests.serving.http.calls import TRANSCRIPTIONS

pytestmark = pytest.mark.system

NAMES = ("garden", "numbers", "science", "spanish-family")
SYMBOLS = Path(__file__).with_name("symbols.flac")  # flite -voice awb -t "She writes C plus plus and C sharp."


def tokens_of(transcript):
    return [token for segment in transcript.segments for token in segment.tokens]


def test_exact_gives_the_oracles_tokens_and_int8_its_words(parakeet):
    oracle = transformers.ParakeetForTDT.from_pretrained(find_model("parakeet"))
    expected = [[token for token, _ in oracle_tokens(oracle, speech(name))] for name in NAMES]
    del oracle
    with asr.Transcriber("parakeet", exact=True, detector="none") as exact:
        transcripts = [exact.transcribe(speech(name), vad=False) for name in NAMES]
    assert [tokens_of(each) for each in transcripts] == expected
    for name, transcript in zip(NAMES, transcripts, strict=True):
        assert_text(parakeet.transcribe(speech(name), verbatim=True).text, transcript.text)


@pytest.mark.parametrize(("before", "after"), [(0, 0.4), (0.5, 0), (0.6, 0.6), (3, 3)])
@pytest.mark.parametrize("vad", [True, False])
def test_digital_silence_around_short_speech_loses_nothing(parakeet, before, after, vad):
    for name in ("word", "phrase"):
        recording = join(silence(before), recordings.without_pauses(speech(name)), silence(after))
        assert_text(parakeet.transcribe(recording, vad=vad).text, text(name), most_wer=0)


def test_a_symbol_that_it_lacks_is_written_in_words_or_as_listed(parakeet):
    assert parakeet.transcribe(SYMBOLS).text == "She writes C plus plus and C sharp."
    listed = parakeet.transcribe(SYMBOLS, hotwords=["C++", "C#"], word_timestamps=True)
    assert listed.text == "She writes C++ and C#." and not listed.warnings
    assert [word.word for word in listed.segments[0].words] == [" She", " writes", " C++", " and", " C#."]


def test_no_speech_is_skipped_in_a_long_recording(parakeet):
    names = ("garden", "train", "kitchen", "science", "hello", "phrase") * 2
    transcript = parakeet.transcribe(recordings.without_pauses(speech(*names)))
    assert_text(transcript.text, text(*names))
    assert transcript.language == "en" and not transcript.warnings


@pytest.mark.parametrize("opening", [(), ("garden", "train")])
def test_a_language_that_it_lacks_is_reported_with_a_model_that_has_it(parakeet, opening):
    recording = join(*[speech(name) for name in opening], silence(3), speech("mandarin"))
    [notice] = [each for each in parakeet.transcribe(recording).warnings if each.code == "uncertain_language"]
    assert "Chinese, which the model parakeet lacks; use the Whisper model small" in notice.message
    assert notice.end == pytest.approx(len(recording) / RATE, abs=1)


def test_it_is_served_for_files_and_live(parakeet):
    service = Service(ServerSettings())
    service.loaded = parakeet
    with TestClient(create_app(service), "http://localhost") as client:
        upload = {"file": recordings.path("phrase").read_bytes()}
        subtitles = client.post(TRANSCRIPTIONS, files=upload, data={"response_format": "srt", "temperature": 0})
        assert text("phrase") in subtitles.text and "X-Sayso-Warnings" not in subtitles.headers
        with client.websocket_connect("ws://localhost/v1/realtime") as socket:
            settings = {"turn_detection": None, "format": {"type": "audio/pcm", "rate": RATE}}
            socket.send_json({"type": "session.update", "session": {"audio": {"input": settings}}})
            pcm = (speech("phrase") * 2**15).astype("<i2").tobytes()
            socket.send_json({"type": "input_audio_buffer.append", "audio": b64encode(pcm).decode()})
            socket.send_json({"type": "input_audio_buffer.commit"})
            events = iter(socket.receive_json, None)
            ending = next(event for event in events if event["type"].endswith(("completed", "failed", "error")))
        assert ending.get("transcript") == text("phrase"), ending
