"""A transcriber that is forked, dropped, closed under its callers, or killed as it starts."""

import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import asr
from asr.core.files import write_atomically
from asr.loading.catalogue import Catalogue
from asr.loading.disk_cache import Entry
from tests.recordings import path, silence
from tests.servers import wait_for
from tests.systems import posix_only


@posix_only
def test_a_forked_child_is_told_at_once():
    script = """
import multiprocessing, asr
transcriber = asr.Transcriber("tiny")
def work():
    with transcriber:
        transcriber.transcribe("samples/word.flac")
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
print(transcriber.transcribe("samples/word.flac", language="en").text)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert "does not survive a fork" in done.stderr and "Yes" in done.stdout


def test_a_transcriber_is_freed_with_its_last_transcription():
    threads = set(threading.enumerate())
    transcriber = asr.Transcriber("tiny")
    engine = weakref.ref(transcriber._runtime.engine)
    transcription = transcriber.stream(path("word"), language="en")
    del transcriber
    assert "Yes" in transcription.result().text
    del transcription
    wait_for(lambda: set(threading.enumerate()) <= threads and engine() is None)


@pytest.mark.parametrize("calls", [0, 5, 20, 50])
def test_closing_makes_every_caller_raise(calls):
    transcriber, done = asr.Transcriber("tiny"), []

    def keep_calling():
        while True:
            done.append(transcriber.transcribe(silence(0.1)))

    with ThreadPoolExecutor(8) as pool:
        callers = [pool.submit(keep_calling) for _ in range(8)]
        wait_for(lambda: len(done) >= calls)
        transcriber.close()
        assert all(isinstance(caller.exception(60), asr.SaysoError) for caller in callers)


def test_the_compiler_dies_with_its_parent(tmp_path):
    script = "from asr.kernels.cpu import native, target; native.compile_kernels(target.chosen_target())"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        [compiler] = wait_for(psutil.Process(parent.pid).children)
        parent.kill()

    def cpu_seconds_if_running():
        try:
            return None if compiler.status() == psutil.STATUS_ZOMBIE else compiler.cpu_times().user
        except psutil.NoSuchProcess:
            return None

    while (seconds := cpu_seconds_if_running()) is not None:
        assert seconds < 3  # compiling takes several times that


def test_what_a_killed_process_left_half_written_is_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSCRIBE_CACHE_DIR", str(tmp_path))
    (tmp_path / "weights").mkdir()
    script = "import os, sys, asr.core.files as f; f.write_atomically(f.Path(sys.argv[1]), map(os._exit, [0]))"
    subprocess.run([sys.executable, "-c", script, tmp_path / "weights/x"], check=True)
    assert len(os.listdir(tmp_path / "weights")) == 1
    entry = Entry("weights", version="1")
    entry.write(b"whole")
    assert list((tmp_path / "weights").iterdir()) == [entry.path]


@posix_only
def test_a_file_that_is_written_again_keeps_its_mode_and_its_links(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", [b"new"])
    assert (tmp_path / "real").read_text() == "new" and (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@posix_only
def test_ctrl_c_while_models_load_leaves_no_thread(monkeypatch):
    threads, was_heard, build = set(threading.enumerate()), threading.Event(), Catalogue.build_engine

    def interrupted_build(catalogue):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        was_heard.wait(60)
        return build(catalogue)

    monkeypatch.setattr(Catalogue, "build_engine", interrupted_build)
    with pytest.raises(KeyboardInterrupt):
        asr.Transcriber("tiny")
    was_heard.set()
    wait_for(lambda: set(threading.enumerate()) <= threads)


def test_all_models_share_one_pool_of_workers():
    threads = set(threading.enumerate())
    with asr.Transcriber({"base": "base", "tiny": "tiny"}, threads=2, device="cpu") as transcriber:
        assert [each.name for each in set(threading.enumerate()) - threads].count("sayso-kernels") == 1
        for model in transcriber.models:
            assert "Yes" in transcriber.transcribe(path("word"), model=model, language="en").text
    wait_for(lambda: set(threading.enumerate()) <= threads)
