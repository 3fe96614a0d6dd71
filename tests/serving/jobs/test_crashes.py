import errno
import os
from dataclasses import replace

import psutil
import pytest

from asr import read_transcript
from serving.cli import main
from serving.jobs.batch import workers
from tests.servers import wait_for
from tests.serving.jobs import batches
from tests.serving.jobs.batches import copy_samples, count_lines, files_limited_to, results, write_manifest, written_at
from tests.systems import posix_only
from tests.workers.crashes import Poison

NAMES = [f"{index:02}.flac" for index in range(40)]


@pytest.fixture
def folder(tmp_path):
    return copy_samples(tmp_path / "audio", dict.fromkeys(NAMES, "word"))


def check_resumed(output, names, finished_before):
    lines = results(output)
    assert [line["audio"] for line in lines] == names
    assert all(read_transcript(output / line["transcript"]).text == line["text"] != "" for line in lines)
    assert 0 < len(finished_before) < len(names)
    assert finished_before.items() <= written_at(output).items()
    assert {path.name for path in output.iterdir() if path.suffix != ".json"} == {
        "results.jsonl",
        "state.sqlite",
        ".sayso-outputs",
    }


def test_a_running_batch_keeps_others_out_and_a_killed_one_is_resumed(batch, folder, output):
    with batches.start(folder, output) as process:
        try:
            wait_for(lambda: count_lines(output) or process.poll() is not None, 600)
            psutil.Process(process.pid).suspend()
            status, messages = batch(folder)
        finally:
            process.kill()
    assert status == 1 and "in use by another" in messages
    assert not [line for line in results(output) if "error" in line]

    finished = written_at(output)
    assert batch(folder)[0] == 0
    check_resumed(output, NAMES, finished)


@pytest.mark.parametrize(
    ("names", "note", "limit_bytes", "cause"),
    [(NAMES[:16], "", 100_000, "state.sqlite"), (NAMES[:2] * 30, "x" * 8_000, 400_000, os.strerror(errno.EFBIG))],
    ids=["state", "results"],
)
@posix_only
def test_a_full_disk_is_named_and_loses_nothing(batch, folder, output, names, note, limit_bytes, cause):
    """The state holds a note for each recording, and results.jsonl one for each row. So many long rows fill that."""
    manifest = write_manifest(folder / "list.jsonl", [{"audio": name, "note": note} for name in names])
    with files_limited_to(limit_bytes):
        status, messages = batch(manifest)
    assert status == 1
    assert cause in messages.splitlines()[-1] and "run the same command" in messages

    finished = written_at(output)
    assert batch(manifest)[0] == 0
    check_resumed(output, names, finished)


def test_a_file_that_crashes_the_engine_is_given_up_and_the_rest_go_on(tmp_path, output, monkeypatch):
    def poisoning(self, item, *others):
        return transcribe(self, replace(item, audio=Poison(item.audio)) if "b." in item.audio else item, *others)

    transcribe = workers.LocalWorkers._transcribe
    monkeypatch.setattr(workers.LocalWorkers, "_transcribe", poisoning)
    folder = copy_samples(tmp_path / "audio", dict.fromkeys(["a.flac", "b.flac", "c.flac"], "word"))
    assert main(["batch", str(folder), "-o", str(output), "--model", "tiny", "--language", "en"]) == 1
    first, crashed, last = results(output)
    assert first["text"] == last["text"] != "" and "tried twice, and the engine's process ended" in crashed["error"]
