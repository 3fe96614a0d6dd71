"""What the engine sees of this machine, for a bug report."""

import llvmlite.binding as llvm
import torch

from asr.kernels.cpu.target import host_targets
from asr.loading.cpu_kernels import checked_kernels, kernel_target


def describe_processors() -> dict[str, str]:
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
