"""The kernels as machine code, and the thread pool that runs them.

Numba compiles them once, in a process of its own, and another process checks the result. Loading it takes only
llvmlite, which spares every later start Numba's import time and memory.
"""

import ctypes
import json
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import llvmlite.binding as llvm
import torch

from asr.core.children import child_command, child_environment, how_it_ended
from asr.core.errors import SaysoError
from asr.kernels.cpu.target import TARGET_VARIABLE, Target
from asr.kernels.layout import POOL_STATE_WORDS

CHECK_SECONDS = 600  # it takes a few, but an emulator is a hundred times slower
# SIGHUP, SIGINT, SIGKILL and SIGTERM. Then Windows's Ctrl-C, and the statuses that its killers give.
_STOPPED_FROM_OUTSIDE = (-1, -2, -9, -15, 0xC000013A, 9, 15, 0xFFFFFFFF)
_ERROR_LINE = re.compile(r"^(?:[\w.]*(?:Error|Exception)|LLVM ERROR)\b[^\r\n]*", re.MULTILINE)
# A mismatch, code that does not compile, or a crash as ctypes reports it on Windows. Any other error may pass.
_LASTING_ERRORS = ("ArithmeticError", "numba.core.errors.", "LLVM ERROR", "OSError: exception:", "OSError: [WinError -")


class KernelError(SaysoError):
    """Kernels that cannot be used. Unless that `is_lasting`, the next start may fare better."""

    def __init__(self, message: str, is_lasting: bool = True) -> None:
        super().__init__(message)
        self.is_lasting = is_lasting


def compile_kernels(target: Target) -> bytes:
    """Return machine code for `Library`. This takes some seconds, so callers keep it."""
    try:
        compiler = _run(child_command("asr.kernels.cpu.source"), target)
    except OSError as error:
        raise KernelError(f"the kernels' compiler did not start ({error})", is_lasting=False) from error
    if compiler.returncode:
        raise _failure(f"the {target.name} kernels did not compile", compiler)
    return compiler.stdout


def check_kernels(target: Target, compiled: bytes) -> None:
    """Raise unless the machine code loads, runs and agrees with the reference. A crash does not reach the caller."""
    try:
        with tempfile.TemporaryDirectory(prefix="sayso-") as folder:
            (path := Path(folder, "kernels")).write_bytes(compiled)
            checker = _run([*child_command("asr.kernels.cpu.check"), str(path)], target, CHECK_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise KernelError(f"the kernels could not be checked ({error})", is_lasting=False) from error
    if checker.returncode:
        raise _failure(f"the compiled kernels failed their check at {_last_line(checker.stdout) or 'loading'}", checker)


def _run(command: list[str], target: Target, seconds: float | None = None) -> subprocess.CompletedProcess[bytes]:
    # Numba's variables are set for other programs, and would change the code or print into it.
    environment = {name: value for name, value in child_environment().items() if not name.startswith("NUMBA_")}
    environment[TARGET_VARIABLE] = target.name
    # The child ends when its input does, and so cannot outlive this process.
    reading_end, writing_end = os.pipe()
    with open(reading_end, "rb") as lifeline, open(writing_end, "wb"):
        return subprocess.run(command, env=environment, stdin=lifeline, capture_output=True, timeout=seconds)


def _failure(what: str, child: subprocess.CompletedProcess[bytes]) -> KernelError:
    messages = child.stderr.decode(errors="replace")
    if child.returncode == 1 and (errors := _ERROR_LINE.findall(messages)):  # Python's status for an exception
        error = KernelError(f"{what} ({errors[-1]})", errors[-1].startswith(_LASTING_ERRORS))
    else:
        has_crashed = child.returncode not in (1, *_STOPPED_FROM_OUTSIDE)
        error = KernelError(f"{what} ({how_it_ended(child.returncode)})", has_crashed)
    error.add_note(messages)
    return error


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]


class Library:
    """Kernels by name. Pointers are passed as integers, and a call releases the GIL."""

    def __init__(self, compiled: bytes) -> None:
        signatures, _, object_file = compiled.partition(b"\n")
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        self._loader = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)  # owns the code
        self._loader.add_object_file(llvm.ObjectFileRef.from_data(object_file))
        self._loader.finalize_object()
        self.kernels: dict[str, Callable[..., None]] = {}
        for name, takes_float in json.loads(signatures).items():
            arguments = [ctypes.c_double if is_float else ctypes.c_int64 for is_float in takes_float]
            address = self._loader.get_function_address(name)  # which adds the underscore that Mach-O names have
            self.kernels[name] = ctypes.CFUNCTYPE(None, *arguments)(address)


class ThreadPool:
    """The workers of `parallel_for`. They take tasks while there are any, and sleep when the engine is idle."""

    def __init__(self, library: Library, workers: int) -> None:
        self.library = library
        self._state = torch.zeros(POOL_STATE_WORDS, dtype=torch.int64)
        self._address = self._state.data_ptr()
        self._awake = threading.Event()
        self._closed = False
        self._workers = [threading.Thread(target=self._work, name="sayso-kernels", daemon=True) for _ in range(workers)]
        for worker in self._workers:
            worker.start()

    def wake(self) -> int:
        """Wake the workers, and return the address of the pool's state for a kernel that is about to use it."""
        if not self._awake.is_set():
            self._awake.set()
        return self._address

    def close(self) -> None:
        self._closed = True
        for worker in self._workers:
            while worker.is_alive():
                self._awake.set()
                worker.join(0.01)

    def _work(self) -> None:
        while self._awake.wait() and not self._closed:
            self.library.kernels["work_until_idle"](self._address)
            self._awake.clear()
