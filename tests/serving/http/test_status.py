"""Health, metrics and the OpenAPI document."""

from types import SimpleNamespace

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)
from starlette.testclient import TestClient

from asr import Transcriber
from serving.http.app import create_app
from serving.http.service import Service
from serving.http.settings import ServerSettings
from tests import recordings
from tests.serving.http.calls import TRANSCRIPTIONS, error_of, post


def test_health_is_truthful_about_loading_and_a_dead_engine():
    service = Service(ServerSettings())
    client = TestClient(create_app(service), "http://localhost")

    def health():
        return (reply := client.get("/health")).status_code, reply.json()["status"]

    assert health() == (503, "starting")
    assert error_of(client.post(TRANSCRIPTIONS), 503)["code"] == "starting"
    service.loaded = SimpleNamespace(is_alive=True)
    assert health() == (200, "ok")
    service.loaded.is_alive = False
    assert health() == (503, "failed")
    assert error_of(client.post(TRANSCRIPTIONS), 503)["code"] == "engine_stopped"


def test_a_request_does_not_count_the_engines_pages(monkeypatch):
    service = Service(ServerSettings())
    client = TestClient(create_app(service), "http://localhost")
    with Transcriber("tiny") as service.loaded:
        monkeypatch.setattr(Transcriber, "status", lambda _: pytest.fail("it scans every page"))
        assert client.get("/health").status_code == 200
        assert client.post(TRANSCRIPTIONS, files={"file": recordings.path("word").read_bytes()}).json()["text"]
    assert client.get("/health").json() == {"status": "failed"}


def test_metrics_follow_the_work(server):
    audio = recordings.path("numbers").read_bytes()
    post(server)
    before = server.metrics()
    post(server, audio)
    post(server, audio)
    grown = {name: value - before.get(name, 0) for name, value in server.metrics().items()}
    assert round(grown["audio_seconds_total"], 1) == 13.5 and grown["queue_seconds_count"] == 2
    assert grown["encoder_runs_total"] == 1 <= grown["encoder_cache_hits_total"] and grown["request_seconds_sum"] > 0
    assert {"retries_total", "pages_used_bytes", "requests_queued", "encoder_cache_bytes"} <= grown.keys()


def test_the_document_is_for_the_root_path(server):
    assert server.http.get("/openapi.json").json()["servers"] == [{"url": "/speech"}]
    assert "/speech/openapi.json" in server.http.get("/docs").text


def test_generated_requests_get_no_5xx_and_replies_as_documented(server):
    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    schema.validate()
    operations = [result.ok() for result in schema.include(tag=["Audio", "Server"]).get_all_operations()]
    checks = [schemathesis.checks.not_a_server_error, status_code_conformance, content_type_conformance]
    word = recordings.path("word").read_bytes()
    for operation in operations:

        @settings(
            max_examples=25,
            deadline=None,
            database=None,
            derandomize=True,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(st.one_of(*(operation.as_strategy(mode) for mode in schemathesis.GenerationMode)), st.booleans())
        def check(case, with_speech):
            if with_speech and isinstance(case.body, dict) and "file" in case.body:
                case.body["file"] = word  # random bytes never get as far as the model
            case.call_and_validate(server.url, headers=server.headers, checks=[*checks, response_schema_conformance])

        check()
