"""The steps of arm.sh that run in Arm Python. Run it as `python -m platforms.arm_kernels STEP TARGET FILE`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from asr.kernels.cpu.check import check
from asr.kernels.cpu.target import TARGETS, Target, host_targets
from asr.loading import cpu_kernels, load
from platforms.arm_compile import MACOS, use_mach_o_names
from serving.cli import main

TESTS = ["tests/kernels/test_cpu.py", "tests/core/test_processor.py", "-k", "not without_int8"]  # no Arm is without
# In place of a model's trial run, which takes many minutes here and would measure the emulator's memory.
TRIAL = load.Trial(working_bytes=2**28, has_lost_timestamps=False)


def run_tests(target: Target, path: Path, *transcription: str) -> None:
    """Check these kernels and keep them as a first start would, test them, and transcribe with them into PATH.txt.

    It is all one process, since torch takes half a minute to import.
    """
    best = host_targets()[0]
    if best.features != target.features:
        sys.exit(f"this processor has just the features of {target.name}, but was taken for one with {best.features}")
    cpu_kernels.compile_kernels = lambda target: path.read_bytes()
    cpu_kernels.check_kernels = check
    cpu_kernels.checked_kernels(target)
    if status := pytest.main(["-q", "-p", "no:cacheprovider", *TESTS]):
        sys.exit(status)
    load._try_out = lambda model, kernels: TRIAL
    with open(f"{path}.txt", "w") as text, redirect_stdout(text):
        sys.exit(main(transcription))


def compile_here(target: Target, path: Path) -> None:
    path.write_bytes(cpu_kernels.checked_kernels(target))


def check_mach_o(target: Target, path: Path) -> None:
    llvm.get_process_triple = lambda: MACOS
    use_mach_o_names()
    check(target, path.read_bytes())


if __name__ == "__main__":
    step, name, file, *rest = sys.argv[1:]
    [target] = (each for each in TARGETS if each.name == name)
    {"test": run_tests, "compile": compile_here, "check-mach-o": check_mach_o}[step](target, Path(file), *rest)
