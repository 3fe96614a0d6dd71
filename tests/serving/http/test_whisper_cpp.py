"""/inference, with the fields of whisper.cpp's examples."""

import subprocess

import pytest

from tests import recordings
from tests.recordings import channels, join, silence, speech
from tests.serving.http.calls import PHRASE, post, says


def infer(server, audio=PHRASE, **fields):
    return post(server, audio, "/inference", **fields)


def test_the_load_tests_request_gets_the_text_of_openais_route(server):
    reply = infer(server, temperature="0.0", temperature_inc="0.2", response_format="json")
    assert reply.json() == {"text": f" {post(server).json()['text']}\n"}
    assert "x-sayso-warnings" not in reply.headers


@pytest.mark.system
def test_the_readmes_curl_command(server):
    fields = ["temperature=0.0", "temperature_inc=0.2", "prompt=Hello.", "carry_initial_prompt=true"]
    fields += [f"file=@{recordings.path('phrase')}", "response_format=json"]
    address = server.url.replace("http://", f"any:{server.api_key}@")
    command = ["curl", "--noproxy", "*", "-i", f"{address}/inference", "-H", "Content-Type: multipart/form-data"]
    printed = subprocess.check_output(command + [each for field in fields for each in ("-F", field)], text=True)
    assert "close the window" in printed and "x-sayso-warnings" not in printed


def test_each_format(server):
    text = infer(server, response_format="text", model="ggml-base.en.bin", beam_size=-1, temperature_inc=0)
    assert text.headers["content-type"].startswith("text/plain") and says(text.text, "phrase")
    assert infer(server, response_format="srt").text == post(server, response_format="srt").text
    cues = infer(server, response_format="vtt", max_len=20).text.split("\n\n")[1:]
    assert len(cues) > 1 and all(len(cue.strip().partition("\n")[2]) <= 20 for cue in cues)

    verbose = infer(server, response_format="verbose_json", language="auto").json()
    [segment] = verbose["segments"]
    assert (verbose["task"], verbose["language"], verbose["detected_language"]) == ("transcribe", "english", "english")
    assert verbose["language_probabilities"]["en"] == verbose["detected_language_probability"] > 0.5
    assert "".join(word["word"] for word in segment["words"]) == segment["text"] and segment["start"] < segment["end"]
    assert "start" not in infer(server, response_format="verbose_json", no_timestamps="true").json()["segments"][0]


def test_a_part_of_a_file_and_the_sides_of_a_call(server, tmp_path):
    first, second = speech("phrase"), speech("train")
    call = recordings.write(tmp_path / "call.wav", channels(first, join(silence(4), second))).read_bytes()
    assert says(infer(server, call, offset_t=3900).json()["text"], "train")
    assert says(infer(server, call, duration=3900).json()["text"], "phrase")
    lines = infer(server, call, diarize="true").json()["text"].splitlines()
    assert lines[0].startswith("(speaker 0) Please") and lines[-1].startswith("(speaker 1) ")
    assert infer(server, call, diarize="true", offset_t=3900).json()["text"].startswith("(speaker 1) ")


def test_what_has_no_effect_is_warned_of(server):
    warnings = infer(server, entropy_thold=2.4, carry_initial_prompt="false").headers["x-sayso-warnings"]
    assert "entropy_thold, carry_initial_prompt" in warnings


def test_an_error_is_one_text(server):
    replies = {
        "not audio": infer(server, b"no audio"),
        "temperature": infer(server, temperature="warm"),
        "logprob_threshold": infer(server, logprob_thold=5),
        "no part named file": server.http.post("/inference", files={"audio": PHRASE}),
    }
    for cause, reply in replies.items():
        assert (reply.status_code, [*reply.json()]) == (400, ["error"]) and cause in reply.json()["error"]
