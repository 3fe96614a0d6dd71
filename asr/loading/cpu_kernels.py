"""Opening the CPU back end: the compiled kernels if they have passed their check on this processor, else torch's."""

import logging
import platform

import llvmlite.binding as llvm
import torch

from asr.core.errors import OptionError
from asr.kernels.cpu.backend import FloatKernels, Int8Kernels
from asr.kernels.cpu.native import KernelError, check_kernels, compile_kernels
from asr.kernels.cpu.target import Target, chosen_target, host_targets
from asr.kernels.reference import Kernels
from asr.loading.disk_cache import Entry, code_version

log = logging.getLogger("sayso")

_PASSED = b"passed"  # any other verdict says what went wrong


def open_kernels(int8: bool, threads: int, required: bool = False, beside: Kernels | None = None) -> Kernels:
    """Open the CPU back end. Where int8 cannot run, float32 does, unless int8 is `required`.

    It shares the threads of the back end that it runs `beside`, in one engine.
    """
    target = kernel_target()
    if int8 and not target.max_activation:
        if required:
            raise OptionError("int8 needs an x86-64 processor with AVX2, or a 64-bit Arm one; use float32", "dtype")
        log.warning("This processor cannot run the int8 kernels, which need AVX2 or 64-bit Arm: using float32")
    try:
        compiled = checked_kernels(target)
    except KernelError as error:
        advice = "`transcribe doctor` tries them again, and prints what a bug report needs"
        if required:
            raise OptionError(f"int8 needs the compiled kernels, but {error}. {advice}", "dtype") from error
        log.warning("warning: using torch's slower kernels, in float32, because %s. %s", error, advice)
        return Kernels()
    lender = beside if isinstance(beside, FloatKernels) else None
    return (Int8Kernels if int8 and target.max_activation else FloatKernels)(target, compiled, threads, lender)


def torch_threads(threads: int) -> int:
    """Return how many threads torch may have. Our own kernels keep theirs.

    On a Raspberry Pi 4's Armv8.0, the BLAS in PyPI's torch dies of an illegal instruction once it has two.
    """
    is_oldest_arm = host_targets()[0].name == "neon"
    return 1 if is_oldest_arm and "BLAS_INFO=nvpl" in torch.__config__.show() else threads


def kernel_target() -> Target:
    try:
        return chosen_target()
    except ValueError as error:
        raise OptionError(str(error)) from error


def checked_kernels(target: Target, check_again: bool = False) -> bytes:
    """Return machine code that agrees with the reference on this processor, or raise a `KernelError`.

    Both the code and the verdict are kept. Machines that share a cache share the code, but not the verdict.
    """
    key, version = (target.name, platform.system(), platform.machine()), code_version("kernels")
    code_entry = Entry("kernels", *key, version=version)
    verdict_entry = Entry("kernels", *key, llvm.get_host_cpu_name(), version=version)
    compiled, verdict = code_entry.read(), None if check_again else verdict_entry.read()
    if verdict == _PASSED and compiled:
        return compiled
    if verdict not in (_PASSED, None):
        raise KernelError(verdict.decode())
    try:
        if compiled is None:
            log.info("Compiling the kernels for this processor, once")
            compiled = compile_kernels(target)
        check_kernels(target, compiled)
    except KernelError as error:
        if error.is_lasting:
            verdict_entry.write(str(error).encode())
        raise
    code_entry.write(compiled)
    verdict_entry.write(_PASSED)
    return compiled


def describe_processors() -> dict[str, str]:
    """Return what the engine sees of this machine, for a bug report."""
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return {
        "Processor": f"{llvm.get_host_cpu_name()}, which torch takes for {torch.backends.cpu.get_cpu_capability()}",
        "Can run": ", ".join(target.name for target in host_targets()),
        "GPU": ", ".join(gpus) or "none that torch can use",
    }


def check_cpu_kernels() -> str:
    """Check the compiled kernels whatever the last verdict was, and keep the new one. Returns the back end's name."""
    target = kernel_target()
    checked_kernels(target, check_again=True)
    return f"{'int8' if target.max_activation else 'float32'}-{target.name}"
