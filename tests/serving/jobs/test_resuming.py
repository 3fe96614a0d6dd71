"""A long recording that is killed in a batch or on a server."""

import numpy as np
import pytest

from asr.engine.engine import EngineThread
from tests import recordings
from tests.servers import Server, wait_for
from tests.serving.jobs import batches, clients

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    speech = recordings.speech("garden", "train", "kitchen")
    samples = np.concatenate([recordings.gain(speech, -turn) for turn in range(16)])
    return recordings.write(tmp_path_factory.mktemp("long") / "long.flac", samples)


def decodings_in(folder):
    return sum(path.read_bytes().count(b" [[50") for path in folder.rglob("*") if path.is_file())


def test_a_killed_batch_decodes_only_the_rest(batch, recording, output, transcriber, monkeypatch):
    checkpoints = output / ".sayso-checkpoints"
    with batches.start(recording.parent, output, "--language", "en") as process:
        try:
            wait_for(lambda: decodings_in(checkpoints) >= 4, 600)
        finally:
            process.kill()
    requests, submit = [], EngineThread.submit
    monkeypatch.setattr(EngineThread, "submit", lambda engine, each: requests.append(each) or submit(engine, each))

    assert batch(recording.parent, "--language", "en")[0] == 0
    resumed_requests = len(requests)
    assert batches.results(output)[0]["text"] == transcriber.transcribe(recording, language="en").text
    assert resumed_requests <= len(requests) - resumed_requests - 4
    assert not checkpoints.exists()


def test_a_killed_server_resumes_its_line(recording, transcriber, tmp_path):
    flags = "--model", "tiny", "--data-dir", tmp_path, "--language", "en"
    with Server(*flags) as server:
        audio = server.openai().files.create(file=recording, purpose="user_data")
        job = clients.submit(server.openai(), clients.input_file({"long": {"file_id": audio.id}}))
        wait_for(lambda: decodings_in(tmp_path / "checkpoints") >= 4, 600)
        server.process.kill()
    [checkpoint] = tmp_path.glob("checkpoints/*/*")
    before, kept = checkpoint.read_bytes(), tmp_path / "kept"
    kept.hardlink_to(checkpoint)

    with Server(*flags) as server:
        bodies = clients.bodies_of(server.openai(), clients.ended(server.openai(), job).output_file_id)
    assert bodies["long"]["text"] == transcriber.transcribe(recording, language="en").text
    added = kept.read_bytes().removeprefix(before).splitlines()
    assert added and not any(line in before for line in added if line)  # nothing was asked twice
    assert not list(tmp_path.glob("checkpoints/*"))
