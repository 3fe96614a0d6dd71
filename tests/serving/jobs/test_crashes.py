import errno
import os
import signal

import pytest

from asr import read_transcript
from tests.servers import wait_for
from tests.serving.jobs import batches
from tests.serving.jobs.batches import copy_samples, count_lines, files_limited_to, results, write_manifest, written_at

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
    assert {path.name for path in output.iterdir() if path.suffix != ".json"} == {"results.jsonl", "state.sqlite"}


def test_a_running_batch_keeps_others_out_and_a_killed_one_is_resumed(batch, folder, output):
    with batches.start(folder, output) as process:
        try:
            wait_for(lambda: count_lines(output) or process.poll() is not None, 600)
            process.send_signal(signal.SIGSTOP)
            status, messages = batch(folder)
        finally:
            process.kill()
    assert status == 1 and "in use by another" in messages
    assert not [line for line in results(output) if "error" in line]

    finished = written_at(output)
    assert batch(folder)[0] == 0
    check_resumed(output, NAMES, finished)


@pytest.mark.parametrize(("note", "cause"), [("", "state.sqlite"), ("x" * 30_000, os.strerror(errno.EFBIG))], ids=len)
def test_a_full_disk_is_named_and_loses_nothing(batch, folder, output, note, cause):
    """Long lines fill results.jsonl first, and short ones the ledger."""
    manifest = write_manifest(folder / "list.jsonl", [{"audio": name, "note": note} for name in NAMES[:16]])
    with files_limited_to(100_000):
        status, messages = batch(manifest)
    assert status == 1
    assert cause in messages.splitlines()[-1] and "run the same command" in messages

    finished = written_at(output)
    assert batch(manifest)[0] == 0
    check_resumed(output, NAMES[:16], finished)
