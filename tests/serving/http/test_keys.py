import httpx2
import openai
import pytest
from starlette.testclient import TestClient

from serving.http.app import create_app
from serving.http.server import exposure_warning
from serving.http.service import Service
from serving.http.settings import ServerSettings
from tests.servers import wait_for
from tests.serving.http.calls import error_of, post


def test_the_key_guards_everything_but_health_and_the_page(server):
    documented = server.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in documented.items() for method in methods if path != "/health"]
    routes += [("GET", path) for path in ("/docs", "/openapi.json", "/speech/v1/models", "/static/..%2Fv1/models")]
    with httpx2.Client(base_url=server.url, trust_env=False) as stranger:
        for method, path in routes:
            assert error_of(stranger.request(method, path), 401)["code"] == "invalid_api_key"
        for path in ("/health", "/speech/health", "/", "/static/page.js"):
            assert stranger.get(path).status_code == 200


@pytest.mark.parametrize("key", ["sk-open", "sk-open-sesame-2", "SK-OPEN-SESAME"])
def test_a_near_miss_is_refused(server, key):
    with pytest.raises(openai.AuthenticationError):
        server.openai(api_key=key).models.list()


def test_the_metrics_key_opens_metrics_and_nothing_else():
    client = TestClient(create_app(Service(ServerSettings(api_key="user", metrics_key="watcher"))))

    def status(path, key):
        return client.get(path, headers={"Authorization": f"Bearer {key}"}).status_code

    assert (status("/metrics", "watcher"), status("/metrics", "user")) == (200, 401)
    assert (status("/openapi.json", "watcher"), status("/openapi.json", "user")) == (401, 200)


def test_only_an_open_server_beyond_loopback_is_warned_of():
    assert "no API key" in exposure_warning("0.0.0.0", ServerSettings())
    assert not exposure_warning("0.0.0.0", ServerSettings(api_key="k"))
    assert not exposure_warning("127.0.0.1", ServerSettings()) and not exposure_warning("::1", ServerSettings())


def test_logs_have_no_transcript_prompt_or_key(server):
    reply = post(server, route=f"/v1/audio/transcriptions?key={server.api_key}", prompt="Zanzibar")
    assert "window" in reply.text
    wait_for(lambda: reply.headers["x-request-id"] in server.log)
    assert not [secret for secret in (server.api_key, "Zanzibar", "close the window") if secret in server.log]
