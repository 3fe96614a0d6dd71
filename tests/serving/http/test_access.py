import re
from base64 import b64encode

import httpx2
import openai
import pytest
from starlette.testclient import TestClient
from websockets.exceptions import InvalidStatus

from serving.cli import main
from serving.http.app import create_app
from serving.http.server import exposure_warning
from serving.http.service import Service
from serving.http.settings import ServerSettings
from tests.servers import ROOT, wait_for
from tests.serving.http.calls import error_of, post
from tests.serving.http.test_realtime import client_of


def test_the_key_guards_everything_but_health_and_the_page(server):
    documented = server.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in documented.items() for method in methods if path != "/health"]
    routes += [("GET", path) for path in ("/speech/v1/models", "/static/..%2Fv1/models")]
    with httpx2.Client(base_url=server.url, trust_env=False) as stranger:
        for method, path in routes:
            reply = stranger.request(method, path)
            if path in ("/v1/listen", "/asr", "/detect-language", "/inference"):  # with their own shapes of error
                assert reply.status_code == 401 and "the key is missing" in reply.text
            else:
                assert error_of(reply, 401)["code"] == "invalid_api_key"
        for path in ("/health", "/speech/health", "/", "/static/page.js", "/docs", "/openapi.json"):
            assert stranger.get(path).status_code == 200


@pytest.mark.parametrize("key", ["sk-open", "sk-open-sesame-2", "SK-OPEN-SESAME"])
def test_a_near_miss_is_refused(server, key):
    with pytest.raises(openai.AuthenticationError):
        server.openai(api_key=key).models.list()


@pytest.mark.parametrize(
    ("authorization", "status"),
    [
        ("Token a:b", 200),
        (f"Basic {b64encode(b'anyone:a:b').decode()}", 200),
        ("Token a", 401),
        (f"Basic {b64encode(b'a:b').decode()}", 401),
        ("Basic a:b", 401),
        ("Basic /w==", 401),
        ("Digest a:b", 401),
    ],
)
def test_the_key_may_be_a_token_or_a_password(authorization, status):
    client = TestClient(create_app(Service(ServerSettings(api_key="a:b"))))
    assert client.get("/metrics", headers={"Authorization": authorization}).status_code == status


def test_the_metrics_key_opens_metrics_and_nothing_else():
    client = TestClient(create_app(Service(ServerSettings(api_key="user", metrics_key="watcher"))))

    def status(path, key):
        return client.get(path, headers={"Authorization": f"Bearer {key}"}).status_code

    assert (status("/metrics", "watcher"), status("/metrics", "user")) == (200, 401)
    assert (status("/v1/files", "watcher"), status("/v1/files", "user")) == (401, 404)


@pytest.mark.parametrize(
    ("headers", "settings", "status"),
    [
        ({"host": "localhost:8000"}, {}, 200),
        ({"host": "[::1]:8000", "origin": "http://[::1]:8000"}, {}, 200),
        ({"host": "other.example:8000"}, {}, 403),
        ({"host": "localhost.other.example"}, {}, 403),
        ({"host": "other.example"}, {"allowed_hosts": ("a.example,other.example",)}, 200),
        ({"host": "other.example", "origin": "https://a.example"}, {"api_key": "k"}, 200),
        ({"host": "other.example"}, {"host": "0.0.0.0"}, 200),
        ({"origin": "https://other.example"}, {}, 403),
        ({"origin": "https://other.example"}, {"host": "0.0.0.0"}, 403),
        ({"origin": "http://127.0.0.1:3000"}, {}, 403),
        ({"origin": "null"}, {}, 403),
        ({"origin": "https://other.example"}, {"allowed_origins": ("https://other.example/",)}, 200),
    ],
)
def test_with_no_key_other_sites_are_refused(headers, settings, status):
    client = TestClient(create_app(Service(ServerSettings(**settings))), "http://127.0.0.1:8000")
    assert client.get("/openapi.json", headers=headers).status_code == status


def test_another_sites_socket_is_refused(small_server):
    with pytest.raises(InvalidStatus, match="403"), client_of(small_server, origin="https://other.example"):
        pass


def test_the_image_does_not_start_without_a_key(monkeypatch, capsys):
    for name, value in re.findall(r"(TRANSCRIBE_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()):
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("serving.http.server.run_server", lambda *_: pytest.fail("it would listen"))
    assert main(["serve"]) == 2 and "must have a key" in capsys.readouterr().err
    assert re.findall(r"^ +listen (.*);", (ROOT / "deploy/nginx.conf").read_text(), re.MULTILINE) == ["127.0.0.1:8080"]


def test_only_an_open_server_beyond_loopback_is_warned_of():
    assert "no API key" in exposure_warning("0.0.0.0", ServerSettings())
    assert not exposure_warning("0.0.0.0", ServerSettings(api_key="k"))
    assert not exposure_warning("127.0.0.1", ServerSettings()) and not exposure_warning("::1", ServerSettings())


def test_logs_have_no_transcript_prompt_or_key(server):
    reply = post(server, route=f"/v1/audio/transcriptions?key={server.api_key}", prompt="Zanzibar")
    assert "window" in reply.text
    wait_for(lambda: reply.headers["x-request-id"] in server.log)
    assert not [secret for secret in (server.api_key, "Zanzibar", "close the window") if secret in server.log]
