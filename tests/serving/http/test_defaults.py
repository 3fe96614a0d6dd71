"""The server's default options, and its log."""

import json
import logging
from datetime import datetime

import pytest

from asr import ModelInfo, Options
from asr.utils import MAX_HOTWORDS
from serving.http.logs import JsonFormatter
from serving.http.realtime.config import SessionChange, SessionConfig
from serving.http.transcription_request import parse_request
from tests import recordings
from tests.servers import Server, wait_for

TRANSCRIPTIONS = "/v1/audio/transcriptions"
ABILITIES = {"languages": ("en",), "translates": True, "word_timestamps": True}
MODELS = {"tiny": ModelInfo(name="tiny", source="tiny", revision="", backend="", **ABILITIES)}


@pytest.mark.parametrize(
    ("defaults", "sent", "expected"),
    [
        ({"language": "de", "hotwords": "Ada"}, {"language": ""}, {"language": "de", "hotwords": "Ada"}),
        ({"language": "de"}, {"language": "auto"}, {}),
        ({"language": "de"}, {"languages": "fr,es"}, {"languages": "fr,es"}),
        ({"language_per_window": True}, {"language": "fr"}, {"language": "fr"}),
        ({"hotwords": "Ada"}, {"keywords": "Bo"}, {"hotwords": "Ada,Bo"}),
        ({"language": "zh-TW"}, {"language": "zh"}, {"language": "zh-TW"}),
        ({"languages": "en,zh-TW"}, {"language": "Chinese"}, {"language": "zh-TW"}),
        ({"language": "zh-TW"}, {"language": "zh-CN"}, {"language": "zh-CN"}),
        ({"language": "zh-TW"}, {"language": "ja"}, {"language": "ja"}),
        ({"beam_size": 5}, {"temperature": "0.4"}, {"temperature": 0.4}),
        ({"beam_size": 5}, {"temperature": "0"}, {"beam_size": 5}),
        ({"beam_size": 5}, {"use_beam_search": "false"}, {}),
        ({"speakers": 2}, {"diarize": "false"}, {}),
        ({"speakers": 2}, {"max_speakers": "4"}, {"max_speakers": 4}),
        ({"vad": False}, {"vad_filter": "true"}, {}),
        ({"word_timestamps": True}, {}, {"word_timestamps": True}),
        ({"end": 60}, {"start": "90"}, {"start": 90}),
    ],
)
def test_a_request_wins_over_the_defaults(defaults, sent, expected):
    assert parse_request(sent, MODELS, Options(**defaults)).options == Options(**expected)


def test_a_requests_hotwords_take_the_end_of_a_full_list_of_defaults():
    asked = parse_request({"keywords": "Bo"}, MODELS, Options(hotwords=[f"w{index}" for index in range(MAX_HOTWORDS)]))
    assert asked.options.hotwords[-2:] == (f"w{MAX_HOTWORDS - 2}", "Bo")
    assert [each.code for each in asked.warnings] == ["hint_trimmed"]


def test_a_realtime_session_adds_to_the_defaults_too():
    config = SessionConfig.for_model("tiny", MODELS, False, Options(language="zh-TW", hotwords="Ada"))
    for keyword in ("Bo", "Cy"):
        change = {"audio": {"input": {"transcription": {"language": "zh", "keywords": [keyword]}}}}
        config, _ = config.changed(SessionChange.model_validate(change), MODELS)
        assert config.options == Options(language="zh-TW", hotwords=["Ada", keyword])


def test_null_takes_a_realtime_session_back_to_the_default_and_keeps_the_rest():
    defaults = Options(languages="de,fr", prompt="Usual.", hotwords="Ada")
    config = SessionConfig.for_model("tiny", MODELS, False, defaults)
    for own in ({"language": "en", "prompt": "Own.", "keywords": ["Bo"]}, {"language": None, "keywords": None}):
        config, _ = config.changed(SessionChange.model_validate({"audio": {"input": {"transcription": own}}}), MODELS)
    assert config.options == Options(languages="de,fr", prompt="Own.", hotwords="Ada")


def test_speakers_with_no_speaker_model_are_refused_with_the_cause(tmp_path):
    audio = {"file": recordings.path("phrase").read_bytes()}
    with Server("--model", "tiny", "--segmentation-model", tmp_path) as server:
        for stream in ("false", "true"):
            reply = server.http.post(
                TRANSCRIPTIONS, files=audio, data={"response_format": "diarized_json", "stream": stream}
            )
            assert reply.status_code == 400 and reply.json()["error"]["code"] == "speaker_model_unavailable"
        assert "segmentation" in reply.text and "Traceback" not in server.log


def test_a_json_line_holds_its_fields_and_its_traceback():
    record = logging.LogRecord("sayso", logging.ERROR, "", 0, "A\nB", (), (ValueError, ValueError("why"), None))
    record.fields = {"status": 500}
    line = JsonFormatter().format(record)
    assert "\n" not in line and "why" in json.loads(line)["traceback"]
    assert {"level": "error", "message": "A\nB", "status": 500}.items() < json.loads(line).items()


def test_defaults_come_from_flags_variables_and_the_config_file_and_failures_are_logged(tmp_path):
    (tmp_path / "serve.toml").write_text('language = "fr"\nword_timestamps = true\nhotwords = ["Sayso"]\n')
    flags = "--model", "tiny", "--config", tmp_path / "serve.toml", "--log-level", "debug"
    audio = {"file": ("Zanzibar.flac", recordings.path("phrase").read_bytes())}
    with Server(*flags, "--max-tokens", 30, api_key="sk-sesame", environment={"TRANSCRIBE_LANGUAGE": "de"}) as server:
        usual = server.http.post(TRANSCRIPTIONS, files=audio, data={"response_format": "verbose_json"}).json()
        own = server.http.post(TRANSCRIPTIONS, files=audio, data={"response_format": "verbose_json", "language": "en"})
        with server.openai().realtime.connect(model="tiny") as socket:
            session = socket.recv().session.model_dump(warnings=False)
        server.http.post(TRANSCRIPTIONS, files={"file": ("Zanzibar.flac", b"no audio")})
        server.http.get("/Zanzibar", headers={"X-Forwarded-For": "Zanzibar"})
        server.http.get("/v1/models", headers={"Authorization": "Bearer Zanzibar"})
        wait_for(lambda: " 401 " in server.log)
        log = server.log
    assert usual["language"] == "german" and own.json()["language"] == "english" and own.json()["words"]
    assert session["audio"]["input"]["transcription"]["language"] == "de"

    lines = [line.split() for line in log.splitlines()]
    assert all(datetime.fromisoformat(line[0]).tzinfo for line in lines)
    failures = [(line[2], line[4], line[-1]) for line in lines if line[1] == "WARNING"]
    assert failures == [
        ("127.0.0.1", TRANSCRIPTIONS, "invalid_audio"),
        ("-", "other", "not_found"),
        ("127.0.0.1", "other", "invalid_api_key"),
    ]
    assert not [secret for secret in ("sesame", "Zanzibar", "close the window") if secret in log]
