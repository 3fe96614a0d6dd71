"""Requests and checks that the server's tests share."""

import json
import socket
from contextlib import contextmanager

from serving.evaluation.wer import count_errors, error_rate
from tests import recordings

TRANSCRIPTIONS = "/v1/audio/transcriptions"
PHRASE = recordings.path("phrase").read_bytes()


def pcm_of(samples) -> bytes:
    """16-bit, with any channels interleaved."""
    return (samples.T * 32767).astype("<i2").tobytes()


def says(text: str, *samples: str) -> bool:
    return error_rate([count_errors(recordings.text(*samples), text, "en")]) <= 15


def post(server, audio=PHRASE, route=TRANSCRIPTIONS, **fields):
    """`audio` is bytes, or a name with bytes and perhaps a media type."""
    return server.http.post(route, files={"file": audio}, data=fields)


def error_of(reply, status: int) -> dict:
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/json" and reply.headers["x-request-id"]
    error = reply.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return error


def events_of(text: str) -> list[dict]:
    assert text.endswith("\n\n")
    return [json.loads(block.removeprefix("data: ")) for block in text.split("\n\n") if block.startswith("data: ")]


@contextmanager
def raw_post(server, audio: bytes, *, withheld_bytes: int = 0, **fields):
    """A socket that has sent a request, or all but its end, and hangs up when the block is left."""
    request = server.http.build_request("POST", TRANSCRIPTIONS, files={"file": audio}, data=fields)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    data = f"POST {TRANSCRIPTIONS} HTTP/1.1\r\n{head}\r\n".encode() + request.read()
    with socket.create_connection((request.url.host, request.url.port), timeout=60) as connection:
        connection.sendall(data[: len(data) - withheld_bytes])
        yield connection
