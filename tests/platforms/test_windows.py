"""What Windows does differently. These run everywhere, with Windows played where it must be, and under Wine."""

import _thread
import io
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import psutil
import pytest

from asr.core import files
from asr.core.children import child_environment, how_it_ended
from asr.core.threads import result_of
from asr.engine.memory import SLAB_BYTES, Arena
from asr.kernels.reference import Kernels
from serving.cli import windows_shell
from serving.http.batches.state import ordered_id
from serving.jobs.batch import inputs


@pytest.fixture
def on_windows(monkeypatch):
    for module in (files, inputs, windows_shell):
        monkeypatch.setattr(module, "WINDOWS", True)


@pytest.fixture
def open_file(on_windows, tmp_path, monkeypatch):
    """A file that can be neither replaced nor deleted until it is closed."""
    (path := tmp_path / "talk.txt").write_text("old")

    def refusing(action):
        def act(*paths):
            if Path(paths[-1]) == path and not file.closed:
                raise PermissionError(13, "it is being used by another process")
            return action(*paths)

        return act

    with path.open() as file:
        if sys.platform != "win32":
            monkeypatch.setattr(os, "replace", refusing(os.replace))
            monkeypatch.setattr(os, "unlink", refusing(os.unlink))
        yield path, file


def test_a_file_is_replaced_once_a_scanner_has_closed_it(open_file):
    path, file = open_file
    threading.Timer(0.1, file.close).start()
    files.write_atomically(path, [b"new"])
    assert path.read_text() == "new"


def test_a_file_that_stays_open_is_kept_whole(open_file, monkeypatch):
    path, _ = open_file
    monkeypatch.setattr(files, "REPLACE_WAIT_SECONDS", 0.05)
    with pytest.raises(PermissionError):
        files.write_atomically(path, [b"new"])
    assert path.read_text() == "old" and os.listdir(path.parent) == [path.name]


def test_an_open_file_is_deleted_when_it_is_closed(open_file):
    path, file = open_file
    files.remove_file(path)
    [deleting] = [thread for thread in threading.enumerate() if thread.name == "sayso-deleting"]
    file.close()
    deleting.join(60)
    assert not path.exists()


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("host:8000/call 10:30.wav", "host%3A8000/call 10%3A30.wav"),
        ('what? <a|b> "c"*\t.mp3', "what%3F %3Ca%7Cb%3E %22c%22%2A%09.mp3"),
        ("./C:/x.wav", "C%3A/x.wav"),
        ("etc./.. /x.wav", "etc%2E/..%20/x.wav"),
        ("aux.wav", "%61ux.wav"),
        ("NUL/Com1 .flac", "%4EUL/%43om1 .flac"),
        ("console/com10/会议 [1].wav", "console/com10/会议 [1].wav"),
    ],
)
def test_transcripts_get_names_that_windows_allows(on_windows, tmp_path, name, stem):
    assert inputs._safe_stem(name) == stem
    (path := tmp_path / f"{stem}.json").parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{}")
    assert [found.relative_to(tmp_path).as_posix() for found in tmp_path.rglob("*.json")] == [f"{stem}.json"]


def test_elsewhere_transcripts_keep_their_names(monkeypatch):
    monkeypatch.setattr(inputs, "WINDOWS", False)
    assert inputs._safe_stem("host:8000/aux.wav") == "host:8000/aux.wav"


def test_wildcards_are_expanded(on_windows, tmp_path):
    for name in ("b [1].m4a", "a [1].m4a", "a 1.m4a", "c.txt"):
        (tmp_path / name).touch()
    expanded = windows_shell.with_wildcards_expanded(tmp_path / name for name in ("* [1].m4a", "?.txt", "*.wav", "-"))
    assert [path.name for path in expanded] == ["a [1].m4a", "b [1].m4a", "c.txt", "*.wav", "-"]


def test_a_pipe_gets_utf8_whatever_the_code_page(on_windows, monkeypatch):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252"))
    windows_shell.write_utf8()
    for stream in (sys.stdout, sys.stderr):
        print("会议 é", end="", file=stream, flush=True)
        assert stream.buffer.getvalue() == "会议 é".encode()


def test_ctrl_c_ends_a_wait(monkeypatch):
    """`interrupt_main` is Ctrl-C as Windows has it: a note for the main thread, which wakes nothing."""
    future = Future()
    monkeypatch.setattr(sys, "platform", "win32")
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
    rescue = threading.Timer(30, future.set_result, [None])
    rescue.start()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        result_of(future)
    rescue.cancel()
    signal.signal(signal.SIGINT, usual)
    assert not future.done()


def test_ids_are_in_order_within_one_tick_of_the_clock(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 10**18)
    ids = [ordered_id("file-") for _ in range(20)]
    assert ids == sorted(ids)


def test_a_crash_is_named():
    assert how_it_ended(0xC0000005) == "Access violation" and how_it_ended(3) == "status 3"


def test_a_child_reads_its_parent_under_another_descriptor():
    script = "import sys, asr.utils as u; taken = u.take_standard_input(); print(sys.stdin.buffer.read(), taken.read())"
    child = subprocess.run(
        [sys.executable, "-c", script], input=b"\r\n\x1a!", capture_output=True, env=child_environment()
    )
    assert child.stdout.strip() == rb"b'' b'\r\n\x1a!'"


def test_the_arena_costs_only_what_has_been_handed_out():
    def charged_bytes():
        if sys.platform != "win32":
            return psutil.Process().memory_info().rss
        return committed_bytes_from(arena.memory.data_ptr()) if arena else 0

    arena = None
    before, arena = charged_bytes(), Arena(2 * 2**30, Kernels())
    for slabs in (1, 1000):
        first = arena.allocate(slabs)
        arena.memory[first * SLAB_BYTES : (first + slabs) * SLAB_BYTES] = 1
    assert int(arena.memory[: 1001 * SLAB_BYTES].count_nonzero()) == 1001 * SLAB_BYTES
    assert charged_bytes() - before < 200 * 2**20


def committed_bytes_from(address):
    import ctypes

    region = (ctypes.c_uint64 * 6)()  # MEMORY_BASIC_INFORMATION, whose fourth word is the size
    assert ctypes.windll.kernel32.VirtualQuery(ctypes.c_void_p(address), region, ctypes.c_size_t(48))
    return region[3]
