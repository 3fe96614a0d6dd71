"""What keeps a whole process quick, and that nothing is lost by it."""

import gc
import os
import subprocess
import sys
import threading

import pytest
import torch

import asr
from asr.loading import entry_files
from asr.loading.disk_cache import Entry
from asr.startup import importing, reading_weights_ahead
from tests.pipeline.expectations import assert_text
from tests.recordings import path, text

PLAIN_RUN = """
import gc, sys, serving.cli
full_collections = []
gc.callbacks.append(lambda phase, info: info["generation"] == 2 and full_collections.append(len(gc.get_objects())))
serving.cli.main(sys.argv[1:])
print(max(full_collections, default=0), gc.get_freeze_count(), *sys.modules)
"""
ENDING = """
import atexit, logging, logging.handlers, sys, threading, time
from asr.startup import run_and_exit

class TakenApart:
    def __del__(self, write=sys.stderr.write):
        write("taken apart")

def command():
    logging.root.addHandler(logging.handlers.MemoryHandler(9, target=logging.StreamHandler(sys.stdout)))
    logging.warning("log")
    atexit.register(print, "handler")
    threading.Thread(target=lambda: time.sleep(0.1) or print("thread")).start()
    print("buffered")
    return 3 // int(sys.argv[1])

witness = TakenApart()
run_and_exit(command)
"""


def python(script, *arguments):
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, env=buffered)


def test_a_plain_run_imports_only_what_it_needs_and_collects_no_garbage_among_it():
    asr.Transcriber("tiny").close()  # downloads and prepares it
    *lines, last = python(PLAIN_RUN, "--model", "tiny", str(path("garden"))).stdout.splitlines()
    assert_text(" ".join(lines), text("garden"))
    most_examined, frozen, *modules = last.split()
    assert int(most_examined) < int(frozen) / 4
    libraries = {"numba", "transformers", "scipy", "sympy", "rich", "yaml", "babel", "pydantic", "fastapi", "httpx2"}
    assert not {*libraries, "torch._dynamo", "serving.cli.batch", "serving.http"} & {*modules}


def test_the_commands_own_process_can_sample():
    """torch's generators need parts of its import that look as if they could be put off."""
    done = python("import serving.cli; serving.cli.main()", "--model=tiny", "--temperature=0.01", str(path("garden")))
    assert done.returncode == 0, done.stderr
    assert_text(done.stdout, text("garden"))


def test_a_quick_exit_loses_nothing():
    done = python(ENDING, "1")
    assert (done.returncode, done.stdout.split(), done.stderr) == (3, ["buffered", "thread", "handler", "log"], "")


def test_a_command_that_raises_ends_as_python_would():
    done = python(ENDING, "0")
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr and "taken apart" in done.stderr


def test_the_collector_is_back_after_imports_and_nothing_else_is_frozen():
    frozen = gc.get_freeze_count()
    with pytest.raises(ImportError), importing():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled() and gc.get_freeze_count() <= frozen


@pytest.fixture
def readers(tmp_path, monkeypatch):
    """The name of the thread that each read of weights ran on."""
    monkeypatch.setenv("TRANSCRIBE_CACHE_DIR", str(tmp_path))
    names, read_now = [], entry_files._read_now

    def noting(file):
        if file.parent.name == "weights":
            names.append(threading.current_thread().name.partition("_")[0])
        return read_now(file)

    monkeypatch.setattr(entry_files, "_read_now", noting)
    return names


def start(entry):
    with reading_weights_ahead("model", None):
        return entry.read_tensors()


def test_a_second_start_reads_the_weights_ahead(readers):
    entry, tensors = Entry("weights", "model", version="1"), {"scales": torch.rand(3)}
    entry.write_tensors(tensors)
    torch.testing.assert_close([start(entry), start(entry)], [tensors, tensors], atol=0, rtol=0)
    assert readers == ["MainThread", "sayso-reading"]


def test_a_wrong_guess_changes_nothing_and_is_not_made_twice(readers):
    old, new = (Entry("weights", name, version="1") for name in ("old", "new"))
    old.write_tensors({"old": torch.rand(3)})
    new.write_tensors({"new": torch.rand(3)})
    assert [[*start(entry)] for entry in (old, new, new)] == [["old"], ["new"], ["new"]]
    assert readers == ["MainThread", "sayso-reading", "MainThread", "sayso-reading"]
    new.path.write_bytes(new.path.read_bytes().replace(b"new", b"odd"))
    assert start(new) == {}


def test_the_first_model_on_demand_is_read_ahead_too_and_not_counted_twice(readers):
    lead, *members = (Entry("weights", name, version="1") for name in ("lead", "first", "second"))
    for entry in (lead, *members):
        entry.write_tensors({"scales": torch.rand(1000)})
    for waiting_bytes in (0, members[0].path.stat().st_size - entry_files.CHECKSUM_BYTES):
        readers.clear()
        with reading_weights_ahead("model", None, on_demand=True):
            assert start(lead) and entry_files.bytes_read_ahead() == waiting_bytes
            assert all(entry.read_tensors() for entry in members)
    assert readers == ["sayso-reading", "sayso-reading", "MainThread"]


def test_the_tokenizer_is_built_only_for_text(monkeypatch):
    with asr.Transcriber("tiny") as transcriber:
        with monkeypatch.context() as patch:
            patch.setattr("asr.models.whisper.vocabulary.Tokenizer", None)
            assert_text(transcriber.transcribe(path("garden")).text, text("garden"))
            with pytest.raises(asr.ModelError, match="no usable Whisper tokenizer"):
                transcriber.transcribe(path("garden"), prompt="Roses.")
        assert_text(transcriber.transcribe(path("garden"), prompt="Roses.").text, text("garden"))
