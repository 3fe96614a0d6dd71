"""The kernels as machine code, and the threads that help run them.

Numba compiles them once, in a process of its own. Loading the result takes only llvmlite, which spares every later
start Numba's import time and memory.
"""

import ctypes
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import llvmlite.binding as llvm
import torch

from asr.kernels.cpu.target import TARGET_VARIABLE, Target


def compile_kernels(target: Target) -> bytes:
    """Machine code for `Library`. This takes some seconds, so callers keep it."""
    import_path = os.pathsep.join([str(Path(__file__).parents[3]), *filter(None, sys.path)])
    compiler = subprocess.run(
        [sys.executable, "-P", "-m", "asr.kernels.cpu.source"],
        env={**os.environ, TARGET_VARIABLE: target.name, "PYTHONPATH": import_path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if compiler.returncode:
        raise RuntimeError(f"the CPU kernels did not compile: {compiler.stderr.decode(errors='replace')}")
    return compiler.stdout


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
            self.kernels[name] = ctypes.CFUNCTYPE(None, *arguments)(self._loader.get_function_address(name))


class Crew:
    """Helper threads. They take tasks from the board while there are any, and sleep when the engine is idle."""

    def __init__(self, library: Library, helpers: int) -> None:
        self._library = library
        self._board = torch.zeros(32, dtype=torch.int64)
        self._address = self._board.data_ptr()
        self._wanted = threading.Event()
        self._closed = False
        self._helpers = [threading.Thread(target=self._help, name="sayso-kernels", daemon=True) for _ in range(helpers)]
        for helper in self._helpers:
            helper.start()

    def board(self) -> int:
        """The board's address, for a kernel that is about to post tasks."""
        if not self._wanted.is_set():
            self._wanted.set()
        return self._address

    def close(self) -> None:
        self._closed = True
        for helper in self._helpers:
            while helper.is_alive():
                self._wanted.set()
                helper.join(0.01)

    def _help(self) -> None:
        while self._wanted.wait() and not self._closed:
            self._library.kernels["help_until_idle"](self._address)
            self._wanted.clear()
