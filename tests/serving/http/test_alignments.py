"""POST /v1/audio/alignments"""

import base64

import pytest

import asr
from tests import recordings
from tests.serving.http.calls import PHRASE, error_of, post

ROUTE = "/v1/audio/alignments"
SAID = recordings.text("phrase")


def test_a_field_and_a_json_body_give_the_words(server):
    reply = post(server, route=ROUTE, text=SAID).json()
    assert [word["word"] for word in reply["words"]] == SAID.split()
    assert (reply["text"], reply["language"], reply["warnings"]) == (SAID, "english", [])
    body = {"input_audio": {"data": base64.b64encode(PHRASE).decode(), "format": "flac"}, "text": SAID}
    assert [word["word"] for word in server.http.post(ROUTE, json=body).json()["words"]] == SAID.split()


def test_a_subtitle_file_from_windows_comes_back_in_step(server):
    late = f"1\r\n00:01:00,000 --> 00:01:02,000\r\n{SAID}\r\n".encode("utf-16")
    reply = server.http.post(ROUTE, files={"file": PHRASE, "text": ("late.srt", late)}, data={"response_format": "srt"})
    fixed = asr.parse_transcript(reply.content)
    assert fixed.text == SAID and fixed.segments[0].start < 1


@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        ({}, "text", "no text"),
        ({"text": "..."}, "text", "no words"),
        ({"text": [SAID, SAID]}, "text", "one text"),
        ({"text": SAID, "temperature": "0.5"}, "temperature", "does not apply"),
        ({"text": SAID, "response_format": "text"}, "response_format", "verbose_json"),
        ({"text": recordings.text("train")}, "file", "does not match"),
    ],
)
def test_what_cannot_be_aligned_gets_400(server, fields, param, cause):
    error = error_of(post(server, route=ROUTE, **fields), 400)
    assert error["param"] == param and cause in error["message"]


def test_the_key_and_the_limits_are_those_of_transcriptions(server, small_server, tmp_path):
    request = {"files": {"file": PHRASE}, "data": {"text": SAID}}
    error_of(server.http.post(ROUTE, **request, headers={"Authorization": "Bearer wrong"}), 401)
    audio = recordings.write(tmp_path / "long.flac", recordings.silence(610)).read_bytes()
    assert error_of(post(small_server, audio, route=ROUTE, text=SAID), 413)["code"] == "audio_too_long"
