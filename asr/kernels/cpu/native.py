"""The kernels as machine code, and the thread pool that runs them.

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
from asr.kernels.layout import POOL_STATE_WORDS


def compile_kernels(target: Target) -> bytes:
    """Return machine code for `Library`. This takes some seconds, so callers keep it."""
    import_path = os.pathsep.join([str(Path(__file__).parents[3]), *filter(None, sys.path)])
    # The compiler ends when its input does, and so cannot outlive this process.
    reading_end, writing_end = os.pipe()
    with open(reading_end) as lifeline, open(writing_end, "w"):
        compiler = subprocess.run(
            [sys.executable, "-P", "-m", "asr.kernels.cpu.source"],
            env={**os.environ, TARGET_VARIABLE: target.name, "PYTHONPATH": import_path},
            stdin=lifeline,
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


class ThreadPool:
    """The workers of `parallel_for`. They take tasks while there are any, and sleep when the engine is idle."""

    def __init__(self, library: Library, workers: int) -> None:
        self._library = library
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
            self._library.kernels["work_until_idle"](self._address)
            self._awake.clear()
