"""A reply that takes longer than the client's timeout, through a real socket and the official SDK."""

import asyncio
import socket
import threading

import httpx2
import openai
import pytest
import uvicorn
from starlette.requests import Request
from starlette.responses import Response

from serving.http import slow_replies
from tests.servers import wait_for


@pytest.fixture
def transcribe(monkeypatch):
    """Asks a server that takes twice the client's timeout to make its reply."""
    monkeypatch.setattr(slow_replies, "SILENT_SECONDS", 0.1)
    monkeypatch.setattr(slow_replies, "KEEP_ALIVE_SECONDS", 0.1)

    def transcribe(make):
        async def make_slowly():
            await asyncio.sleep(2)
            return make()

        async def app(scope, receive, send):
            await Request(scope, receive).body()
            await slow_replies.SlowReply(make_slowly, "text/vtt", {})(scope, receive, send)

        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url, thread = (
                f"http://127.0.0.1:{listener.getsockname()[1]}",
                threading.Thread(target=server.run, args=[[listener]]),
            )
            thread.start()
            try:
                wait_for(lambda: server.started)
                http = httpx2.Client(trust_env=False)
                client = openai.OpenAI(base_url=url, api_key="none", timeout=1, max_retries=0, http_client=http)
                return client.audio.transcriptions.create(model="whisper-1", file=b"x", response_format="vtt")
            finally:
                server.should_exit = True
                thread.join()

    return transcribe


def test_the_client_waits_and_gets_the_exact_body(transcribe):
    assert transcribe(lambda: Response("WEBVTT\n\nÉ")) == "WEBVTT\n\nÉ"


def test_a_late_failure_does_not_pass_for_an_empty_transcript(transcribe):
    with pytest.raises(openai.APIConnectionError):
        transcribe(lambda: 1 / 0)
