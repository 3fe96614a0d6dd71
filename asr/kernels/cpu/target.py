"""The instruction sets that the kernels are compiled for, and the sizes that follow from them."""

import os
from dataclasses import dataclass

import llvmlite.binding as llvm

TARGET_VARIABLE = "TRANSCRIBE_CPU_TARGET"


@dataclass(frozen=True)
class Target:
    name: str
    features: tuple[str, ...]
    register_lanes: int  # 32-bit lanes in one register
    lanes: int  # lanes in one of the kernels' vectors, which spans several registers
    # The largest unsigned byte that may meet any signed one. Without VNNI, pairs of products are summed in 16 bits,
    # so one of the two must give up a bit. 0 means that the target has no int8 path.
    max_activation: int

    @property
    def max_weight(self) -> int:
        """In a linear layer the weights give up that bit, since it is the activations that have outliers."""
        return 127 if self.max_activation == 255 else 63


_AVX2 = ("avx2", "fma", "f16c")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")

# Best first. Every processor with AMX also has AVX-512 VNNI, and uses that.
TARGETS = (
    Target("avx512-vnni", (*_AVX512, "avx512vnni"), 16, 64, 255),
    Target("avx512", _AVX512, 16, 64, 127),
    Target("avx-vnni", (*_AVX2, "avxvnni"), 8, 16, 255),
    Target("avx2", _AVX2, 8, 16, 127),
    Target("portable", (), 4, 16, 0),
)


def targets_for(features: set[str]) -> list[Target]:
    """Return the targets that a processor with these features can run, best first."""
    return [target for target in TARGETS if features.issuperset(target.features)]


def host_targets() -> list[Target]:
    return targets_for({name for name, present in llvm.get_host_cpu_features().items() if present})


def chosen_target() -> Target:
    """Return the best target for this processor, unless the environment names another."""
    targets = {target.name: target for target in host_targets()}
    name = os.environ.get(TARGET_VARIABLE) or next(iter(targets))
    if name not in targets:
        raise ValueError(f"{TARGET_VARIABLE} is {name!r}, but this processor runs only {', '.join(targets)}")
    return targets[name]
