"""/asr and /detect-language, called as Bazarr's provider calls them: with `requests`, and raw PCM that has no name."""

import pytest
import requests

from asr import parse_transcript
from tests import recordings
from tests.recordings import chord, join, silence, speech
from tests.serving.http.calls import PHRASE, pcm_of, post, says


@pytest.fixture
def bazarr(server):
    """The endpoint is all that can be set there, so it holds the key."""
    endpoint = server.url.replace("://", f"://bazarr:{server.api_key}@")
    with requests.Session() as session:
        session.trust_env = False

        def call(route, samples, video_name=None, **params):
            params |= {"encode": "false", "video_file": {video_name}}
            files = {"audio_file": pcm_of(samples)}
            return session.post(f"{endpoint}{route}", params=params, files=files, timeout=(5, 3600))

        yield call


def ask(server, audio=PHRASE, route="/asr", **params):
    return server.http.post(route, params=params, files={"audio_file": ("a b.flac", audio)})


def test_subtitles_are_those_of_openais_route(server, bazarr):
    reply = bazarr("/asr", speech("phrase"), "/films/A Film.mkv", task="transcribe", language="en", output="srt")
    assert reply.content.decode() == post(server, response_format="srt", language="en").text
    assert "-->" in reply.text and "x-sayso-warnings" not in reply.headers
    assert server.api_key not in server.log and "A Film" not in server.log


def test_translation_is_into_english(bazarr):
    reply = bazarr("/asr", speech("spanish-family"), task="translate", language="es", output="srt")
    assert "my" in parse_transcript(reply.content, "a.srt").text.lower().split()


def test_the_language_is_that_of_the_speech_however_late_it_begins(bazarr):
    found = bazarr("/detect-language", join(chord(5), silence(35), speech("spanish-school"))).json()
    assert found == {"detected_language": "spanish", "language_code": "es", "confidence": pytest.approx(0.9, abs=0.1)}
    assert bazarr("/detect-language", silence(2)).json() == {}


def test_other_clients_send_files_and_choose_the_output(server):
    text = ask(server)
    assert text.text == post(server).json()["text"] + "\n"
    assert text.headers["content-disposition"] == 'attachment; filename="a%20b.flac.txt"'
    assert ask(server, output="tsv").text.startswith("start\tend\ttext\n")
    assert ask(server, output="vtt").text.startswith("WEBVTT")
    whole = ask(server, output="json", word_timestamps=True, initial_prompt="Hello.", language="").json()
    assert whole["language"] == "en" and says(whole["text"], "phrase")
    assert "".join(word["word"] for word in whole["segments"][0]["words"]) == whole["segments"][0]["text"]
    assert "colour" in ask(server, colour="red").headers["x-sayso-warnings"]


def test_a_wav_file_is_not_taken_for_raw_samples(server, tmp_path):
    wav = recordings.write(tmp_path / "a.wav", speech("phrase"), rate=44_100).read_bytes()
    assert says(ask(server, wav, encode=False).text, "phrase")


@pytest.mark.parametrize(
    ("audio", "params", "field"),
    [
        (b"no audio", {}, "file"),
        (b"", {"encode": False}, "file"),
        (PHRASE, {"output": "docx"}, "output"),
        (PHRASE, {"encode": "perhaps"}, "encode"),
        (PHRASE, {"language": "klingonese"}, "language"),
    ],
    ids=["not audio", "empty", "output", "encode", "language"],
)
def test_errors_have_fastapis_shape(server, audio, params, field):
    reply = ask(server, audio, **params)
    [fault] = reply.json()["detail"]
    assert (reply.status_code, fault["loc"]) == (400, [field]) and fault["msg"]


def test_the_limits_hold_for_raw_audio(small_server):
    reply = ask(small_server, bytes(3_100_000), "/detect-language", encode=False)
    assert reply.status_code == 413 and "limit" in reply.json()["detail"][0]["msg"]
    assert "audio_file" in post(small_server, route="/asr").json()["detail"][0]["msg"]
