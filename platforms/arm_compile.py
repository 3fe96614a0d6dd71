"""Compile for Arm on any machine, and write to standard output.

    python -m platforms.arm_compile product neon-dotprod    the int8 product alone, as assembly
    python -m platforms.arm_compile linux neon              all kernels, as Arm Linux compiles them for its cache
    python -m platforms.arm_compile macos neon-i8mm         the same for a Mac

It is a program of its own, because Numba compiles for one processor in a process.
"""

import ctypes
import os
import runpy
import sys

import llvmlite.binding as llvm

from asr.kernels.cpu import target

LINUX, MACOS = "aarch64-unknown-linux-gnu", "arm64-apple-darwin24.0.0"
MACOS_C_FUNCTIONS = ("sched_yield", "usleep", "bzero", "memset", "memcpy", "memmove")  # a call to any other fails


def pose_as(triple: str, target_name: str) -> None:
    """Make Numba and the kernels take this process for one on Arm. Neither runs the code that it compiles."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.get_process_triple = lambda: triple
    target.arm_features = lambda: {"neon", "lse", "dotprod", "i8mm"}
    os.environ[target.TARGET_VARIABLE] = target_name
    if triple == MACOS:
        use_mach_o_names()


def use_mach_o_names() -> None:
    """Let LLVM's loader find functions under a leading underscore, as it does by itself on a Mac."""
    add_symbol = llvm.add_symbol
    llvm.add_symbol = lambda name, address: add_symbol(f"_{name}", address)
    for name in MACOS_C_FUNCTIONS:
        llvm.add_symbol(name, ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value)


def print_product() -> None:
    features = ",".join(f"+{feature}" for feature in target.chosen_target().features)
    os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features)
    from asr.kernels.cpu.source.int8 import multiply
    from asr.kernels.cpu.source.intrinsics import EXPORTS, Bytes, Floats, export

    @export
    def product(quantised: Bytes, stride: int, rows: int, tile: Bytes, depth: int, sums: Floats) -> None:
        multiply(quantised, stride, rows, tile, depth, sums)

    machine = llvm.Target.from_triple(LINUX).create_target_machine(features=features, opt=3, jit=True)
    print(machine.emit_assembly(llvm.parse_assembly(EXPORTS["product"].inspect_llvm())))


def write_kernels() -> None:
    lifeline, _never_closed = os.pipe()  # the compiler ends when its input does
    os.dup2(lifeline, sys.stdin.fileno())
    runpy.run_module("asr.kernels.cpu.source", run_name="__main__")


if __name__ == "__main__":
    what, name = sys.argv[1:]
    pose_as(MACOS if what == "macos" else LINUX, name)
    {"product": print_product, "linux": write_kernels, "macos": write_kernels}[what]()
