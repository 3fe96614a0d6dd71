import os
import re
import socket
from types import SimpleNamespace

import pytest

from asr import read_transcript
from serving.cli import main
from tests import recordings
from tests.servers import wait_for
from tests.serving.cluster.clusters import ENVIRONMENT, engines, local_cluster
from tests.serving.jobs import batches
from tests.serving.jobs.batches import count_lines, results, write_manifest


@pytest.mark.parametrize(
    ("address", "message"),
    [("127.0.0.1:{port}", "no Ray cluster answers"), ("ray://127.0.0.1:{port}", "HOST:PORT"), ("local", "HOST:PORT")],
)
def test_a_wrong_address_is_named(tmp_path, address, message):
    manifest = write_manifest(tmp_path / "list.jsonl", [{"audio": "gone.flac"}])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        flags = ("--ray", address.format(port=deaf.getsockname()[1]))
        process = batches.start(manifest, tmp_path / "output", *flags, env=os.environ | ENVIRONMENT)
        messages = process.communicate()[1]
    assert process.returncode == 2 and message in messages


@pytest.mark.system
def test_a_cluster_that_loses_an_engine_gives_the_results_of_a_local_run(tmp_path, capsys):
    audio = str(recordings.path("phrase"))
    rows = [{"audio": audio, "language": "en", "end": 1 + index / 100} for index in range(96)]
    manifest = write_manifest(tmp_path / "list.jsonl", [*rows, {"audio": "gone.flac"}])
    local, remote = tmp_path / "local", tmp_path / "remote"
    main(["batch", str(manifest), "-o", str(local), "--model", "tiny"])

    with local_cluster() as cluster, batches.start(manifest, remote, "--ray", cluster.address) as process:
        try:
            wait_for(lambda: count_lines(remote) or process.poll() is not None, 300)
            [first], [second] = map(engines, cluster.worker_nodes)
            max(first, second, key=lambda engine: engine.cpu_times().user).kill()
            assert count_lines(remote) < len(rows)
            messages = process.communicate(timeout=300)[1]
        finally:
            process.kill()

    assert process.returncode == 1 and "2 engines" in messages
    assert re.search(r"96 finished( \(\d+ with warnings\))?, 1 failed", messages)
    assert results(remote) == results(local)
    assert all(read_transcript(remote / line["transcript"]).text == line["text"] for line in results(remote)[:-1])
    capsys.readouterr()
    main(["batch", str(manifest), "-o", str(remote), "--model", "tiny"])
    assert "96 already finished" in capsys.readouterr().err


def test_a_checkpoint_travels_between_the_output_folder_and_a_node(tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():  # Ray reads them as it is imported
        monkeypatch.setenv(name, value)
    from serving.cluster import checkpoints

    actor = checkpoints.CheckpointFolder()
    folder = SimpleNamespace(read=SimpleNamespace(remote=actor.read), write=SimpleNamespace(remote=actor.write))
    monkeypatch.setattr(checkpoints.ray, "get", lambda result: result)
    monkeypatch.setattr(checkpoints, "SEND_SECONDS", 0.01)
    path = tmp_path / "checkpoints" / "one"
    with checkpoints.mirrored(folder, path) as copy:
        copy.write_bytes(b"answers")
        wait_for(path.exists)
    assert not copy.exists()
    with checkpoints.mirrored(folder, path) as copy:
        assert copy != path and copy.read_bytes() == b"answers"
