"""The check of the compiled kernels at first start, and the fall back to torch's."""

import json
import logging
import sys

import llvmlite.binding as llvm
import pytest

import asr
from asr.kernels.cpu import check, native
from asr.kernels.cpu.target import chosen_target
from asr.loading import cpu_kernels
from asr.loading.cpu_kernels import checked_kernels, open_kernels
from tests.recordings import path


@pytest.fixture(scope="module")
def compiled():
    return checked_kernels(chosen_target())


@pytest.fixture
def first_start(compiled, tmp_path, monkeypatch):
    """An empty cache, and a compiler that answers at once."""
    monkeypatch.setenv("TRANSCRIBE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cpu_kernels, "compile_kernels", lambda target: compiled)


def kernels_that(instructions, compiled):
    """Machine code with the real kernels' names, in which each runs these LLVM instructions and nothing else."""
    signatures = compiled.partition(b"\n")[0]
    functions = [f"define void @{name}() {{\n{instructions}\nret void\n}}" for name in json.loads(signatures)]
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return signatures + b"\n" + machine.emit_object(llvm.parse_assembly("\n".join(functions)))


def forbid_children(monkeypatch):
    monkeypatch.setattr(native, "_run", lambda *_: pytest.fail("a later start must not check again"))


def run_as_child(monkeypatch, script):
    monkeypatch.setattr(cpu_kernels, "compile_kernels", native.compile_kernels)
    monkeypatch.setattr(native, "child_command", lambda module: [sys.executable, "-c", script])


def warnings(caplog):
    return [record.message for record in caplog.records if record.levelno == logging.WARNING]


def test_good_kernels_are_checked_once_for_each_processor(first_start, compiled, monkeypatch):
    assert checked_kernels(chosen_target()) == compiled
    forbid_children(monkeypatch)
    assert checked_kernels(chosen_target()) == compiled
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "another")
    with pytest.raises(pytest.fail.Exception):
        checked_kernels(chosen_target())


@pytest.mark.parametrize(
    ("instructions", "cause"),
    [("", "away from the reference's"), ("call void @llvm.trap()", "(?i)illegal instruction|trap|0xc000001d")],
    ids=["wrong", "crashing"],
)
def test_bad_kernels_give_way_to_torch_at_every_start(first_start, compiled, monkeypatch, caplog, instructions, cause):
    monkeypatch.setattr(cpu_kernels, "compile_kernels", lambda target: kernels_that(instructions, compiled))
    assert open_kernels(int8=True, threads=2).name == "reference"
    forbid_children(monkeypatch)
    assert open_kernels(int8=False, threads=2).name == "reference"
    first, second = warnings(caplog)
    assert first == second and " in float32-" in first and "transcribe doctor" in first
    with pytest.raises(asr.OptionError, match=cause):
        open_kernels(int8=True, threads=2, required=True)


def test_with_no_compiler_the_text_is_still_right(first_start, monkeypatch, caplog):
    run_as_child(monkeypatch, "raise ImportError('no numba')")
    with asr.Transcriber("tiny", device="cpu") as transcriber:
        assert transcriber.models["tiny"].backend == "reference"
        assert "Yes" in transcriber.transcribe(path("word"), language="en", word_timestamps=True).text
    [warning] = warnings(caplog)
    assert "did not compile (ImportError: no numba)" in warning


@pytest.mark.parametrize("script", ["import os; os.kill(os.getpid(), 9)", "raise MemoryError", "import missing"])
def test_a_cause_that_may_pass_is_not_remembered(first_start, tmp_path, monkeypatch, script):
    run_as_child(monkeypatch, script)
    assert open_kernels(int8=True, threads=1).name == "reference"
    assert not list(tmp_path.iterdir())


def test_numbas_variables_stay_out_and_its_error_is_quoted_and_remembered(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    message = "numba.core.errors.TypingError: no such type"
    script = f"import os; exit(os.getenv('NUMBA_DISABLE_JIT') or '{message}\\nDuring: a pass')"
    run_as_child(monkeypatch, script)
    with pytest.raises(native.KernelError, match=message) as failure:
        native.compile_kernels(chosen_target())
    assert failure.value.is_lasting


def test_a_check_that_hangs_is_given_up(compiled, monkeypatch):
    run_as_child(monkeypatch, "import time; time.sleep(60)")
    monkeypatch.setattr(native, "CHECK_SECONDS", 0.2)
    with pytest.raises(native.KernelError, match="timed out"):
        native.check_kernels(chosen_target(), compiled)


def test_every_kernel_has_a_case(compiled, monkeypatch):
    called, load = set(), native.Library.__init__

    def load_and_watch(library, code):
        load(library, code)
        for name, kernel in library.kernels.items():
            library.kernels[name] = lambda *values, name=name, kernel=kernel: called.add(name) or kernel(*values)

    monkeypatch.setattr(native.Library, "__init__", load_and_watch)
    check.check(chosen_target(), compiled)
    assert called == set(json.loads(compiled.partition(b"\n")[0])), "add a case to asr/kernels/cpu/check.py"
