"""deploy/nginx.conf in a real nginx, with only its two ports changed."""

import json
import socket
import subprocess
from types import SimpleNamespace

import httpx2
import pytest

from tests import recordings
from tests.servers import ROOT, wait_for
from tests.serving.http.calls import TRANSCRIPTIONS, post, says
from tests.serving.http.test_realtime import client_of

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    site = (ROOT / "deploy/nginx.conf").read_text()
    site = site.replace("127.0.0.1:8000", server.url.removeprefix("http://")).replace("127.0.0.1:8080", address)
    paths = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "conf").write_text(f"daemon off; pid pid; events {{}} http {{ access_log off; {paths}\n{site} }}")
    with subprocess.Popen(["nginx", "-p", folder, "-c", "conf", "-e", "stderr"]) as nginx:
        try:
            wait_for(lambda: (folder / "pid").exists() or nginx.poll())
            url = f"http://{address}/speech"
            with httpx2.Client(base_url=url, headers=server.headers, timeout=120, trust_env=False) as http:
                yield SimpleNamespace(url=url, http=http, headers=server.headers)
        finally:
            nginx.terminate()


def test_events_come_through_while_the_work_goes_on(server, proxy, long_mp3):
    with proxy.http.stream("POST", TRANSCRIPTIONS, files={"file": long_mp3}, data={"stream": "true"}) as reply:
        lines = reply.iter_lines()
        first = next(line for line in lines if line.startswith("data: "))
        assert "morning" in json.loads(first.removeprefix("data: "))["delta"]
        assert server.metrics()["requests_active"] == 1
    wait_for(server.is_idle)


def test_a_large_upload(proxy, tmp_path):
    file = recordings.write(tmp_path / "large.wav", recordings.speech("phrase"))
    recordings.misstate_wav_length(file, 2**32 - 1)
    with file.open("r+b") as large:
        large.truncate(300 * 10**6)
        assert says(post(proxy, large, end="10").json()["text"], "phrase")


def test_the_socket_and_the_page(proxy, tmp_path):
    with client_of(proxy) as client:
        client.configure(format={"type": "audio/pcmu"}, turn_detection=None)
        audio = recordings.write(tmp_path / "a.ul", recordings.speech("phrase")).read_bytes()
        assert says(client.turn(audio)["transcript"], "phrase")
    assert proxy.http.get("/").status_code == proxy.http.get("/static/page.js").status_code == 200
