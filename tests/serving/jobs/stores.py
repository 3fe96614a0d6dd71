"""Servers on loopback that hold audio for the tests."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import boto3
from moto.server import ThreadedMotoServer


class Received(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


class WebServer(ThreadingHTTPServer):
    """`replies` has, for each path, a body, a URL to redirect to, a status, or a list of those to give in turn.

    What is posted or put goes into `received`. An `Event` as its reply holds the request until it is set.
    """

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.replies = {}
        self.downloads = []
        self.received: list[Received] = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.downloads.append(self.path)
        self._answer(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.received.append(Received(self.command, self.path, headers, body))
        self._answer(200)

    do_PUT = do_POST

    def _answer(self, default: int):
        reply = self.server.replies.get(self.path, default)
        if isinstance(reply, list):
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
        if isinstance(reply, threading.Event):
            reply = 200 if reply.wait(120) else 504
        with suppress(ConnectionError):  # the client may have given up
            self.wfile.write(self._start(reply))

    def do_HEAD(self):
        reply = self.server.replies.get(self.path, 404)
        self._start(reply[-1] if isinstance(reply, list) else reply)

    def _start(self, reply) -> bytes:
        body = reply if isinstance(reply, bytes) else b""
        self.send_response({bytes: 200, str: 302}.get(type(reply), reply))
        if isinstance(reply, str):
            self.send_header("Location", reply)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


@contextmanager
def s3_server() -> Iterator[tuple[object, dict[str, str]]]:
    """A client, and the environment that leads other clients to this server and nowhere else."""
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
        yield boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", **keys), environment
    finally:
        server.stop()
