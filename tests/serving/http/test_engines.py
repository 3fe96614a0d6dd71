"""A real server with worker processes."""

import sys

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from tests.servers import SERVE, Server, wait_for
from tests.serving.http.calls import post, says
from tests.serving.http.test_realtime import client_of
from tests.workers.crashes import workers_of

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.system
def test_workers_are_replaced_unloaded_and_ended(tmp_path):
    (tmp_path / "random.py").write_text("raise SystemExit('the working folder was imported')")
    flags = "--model", "tiny", "--model", EMBEDDER, "--engines", 2, "--threads", 2, "--unload-after", 2
    with Server(*flags, cwd=tmp_path, command=[sys.executable, "-P", *SERVE[1:]]) as server:
        with client_of(server) as client:
            client.append(bytes(4800))
            client.send("input_audio_buffer.clear")
            client.until("cleared")
            wait_for(lambda: server.metrics()["engines_loaded"] == 2)
            for worker in workers_of(server.process.pid):
                worker.kill()
            with pytest.raises(ConnectionClosed) as closed:
                client.until("completed")
        assert closed.value.rcvd.code == 1012
        assert says(post(server).json()["text"], "phrase")
        assert server.metrics()["engine_restarts_total"] == 2

        wait_for(lambda: not workers_of(server.process.pid))
        assert server.http.get("/health").status_code == 200 and server.metrics()["engines_loaded"] == 0
        assert (
            len(server.http.post("/v1/embeddings", json={"input": "Bees hum."}).json()["data"][0]["embedding"]) == 384
        )
        assert "2 threads in 2 engines" in server.log and "Traceback" not in server.log and server.is_idle()

        children = psutil.Process(server.process.pid).children(recursive=True)
        server.process.kill()
        wait_for(lambda: all(map(has_ended, children)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
