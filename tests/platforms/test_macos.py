"""What macOS does differently, as far as another system can show it."""

import json
import platform
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import pytest
import torch

from asr.core.children import child_environment
from asr.core.settings import cgroup_limits
from asr.kernels.cpu import check
from asr.kernels.cpu.native import Library
from asr.kernels.cpu.target import chosen_target
from asr.kernels.pages import BlockTable, KVShape, spans_of
from asr.loading.cpu_kernels import checked_kernels, open_kernels
from tests.recordings import path
from tests.servers import ROOT
from tests.systems import WINDOWS

STACK_BYTES = 512 * 1024  # of any thread but the first, unless its maker asks for more
LONG_CONTEXT_ROWS = 32768


@pytest.mark.skipif(WINDOWS, reason="there llvmlite makes and loads only ELF")
def test_the_loader_finds_kernels_in_a_mach_o_file(monkeypatch):
    triple = f"{'x86_64' if platform.machine() == 'x86_64' else 'arm64'}-apple-macosx14.0"
    monkeypatch.setattr(llvm, "get_process_triple", lambda: triple)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(triple).create_target_machine(jit=True)
    module = llvm.parse_assembly("define void @mark(ptr %at) nounwind { store i64 7, ptr %at ret void }")
    module.data_layout = str(machine.target_data)
    object_file = machine.emit_object(module)
    assert object_file.startswith(b"\xcf\xfa\xed\xfe") and b"\0_mark\0" in object_file
    library, number = Library(json.dumps({"mark": [False]}).encode() + b"\n" + object_file), torch.tensor(0)
    library.kernels["mark"](number.data_ptr())
    assert number == 7


def test_the_kernels_fit_a_small_stack():
    def work():
        check.check(chosen_target(), checked_kernels(chosen_target()))
        kernels = open_kernels(int8=False, threads=2)
        layout = kernels.self_layout(KVShape(1, 1, 128))
        spans = spans_of([0] * layout.pages_for(LONG_CONTEXT_ROWS), layout.rows, 0, LONG_CONTEXT_ROWS)
        attended = kernels.attend(torch.ones(1, 4, 128), torch.ones(layout.shape), BlockTable.of([(1, spans)], True))
        kernels.close()
        return attended

    usual = threading.stack_size(STACK_BYTES)
    try:
        with ThreadPoolExecutor(1) as thread:
            torch.testing.assert_close(thread.submit(work).result(), torch.ones(1, 512))
    finally:
        threading.stack_size(usual)


@pytest.mark.system
def test_the_tests_are_collected_without_triton():
    script = "import pytest, sys; sys.modules['triton'] = None; sys.exit(pytest.main())"
    left_out = ["--ignore=tests/gpu", "--ignore=tests/kernels/test_cuda.py"]  # as conftest.py does there
    done = subprocess.run([sys.executable, "-c", script, "--collect-only", "-qq", *left_out], cwd=ROOT)
    assert done.returncode == 0


def test_no_control_groups_mean_no_limit(tmp_path):
    assert cgroup_limits("memory.max", root=tmp_path / "sys", membership=tmp_path / "proc") == []


def test_transcribing_neither_forks_nor_brings_a_second_openmp():
    script = """
import os, sys, asr
sys.addaudithook(lambda event, _: event == "os.fork" and os.abort())
with asr.Transcriber("tiny") as transcriber:
    print(transcriber.transcribe(sys.argv[1], language="en", word_timestamps=True).text)
print({"numba", "sklearn", "scipy", "ctranslate2"} & {*sys.modules})
"""
    command = [sys.executable, "-c", script, path("word")]
    done = subprocess.run(command, capture_output=True, text=True, env=child_environment())
    assert "Yes" in done.stdout and done.stdout.endswith("set()\n"), done
