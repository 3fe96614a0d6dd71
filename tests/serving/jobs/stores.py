"""Servers on loopback that hold audio for the tests."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
from moto.server import ThreadedMotoServer


class WebServer(ThreadingHTTPServer):
    """`replies` has, for each path, a body, a URL to redirect to, a status, or a list of those to give in turn."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.replies = {}
        self.downloads = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.downloads.append(self.path)
        reply = self.server.replies.get(self.path, 404)
        if isinstance(reply, list):
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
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
