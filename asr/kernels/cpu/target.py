"""The instruction sets that the kernels are compiled for, and the sizes that follow from them."""

import os
from dataclasses import dataclass

import llvmlite.binding as llvm

from asr.core.processor import arm_features

TARGET_VARIABLE = "TRANSCRIBE_CPU_TARGET"


@dataclass(frozen=True)
class Target:
    name: str
    features: tuple[str, ...]
    register_lanes: int  # 32-bit lanes in one register
    lanes: int  # lanes in one of the kernels' vectors, which spans several registers
    instruction: str  # the one that multiplies bytes
    # The largest of attention's queries and softmax weights, as bytes. Narrow sums have room for only seven bits of
    # them, and sdot and smull read them as signed. 0 means that the target has no int8 path.
    max_activation: int

    @property
    def has_narrow_sums(self) -> bool:
        """Whether several products are summed in 16 bits, which limits the size of the signed bytes."""
        return self.instruction == "vpmaddubsw"

    @property
    def has_signed_activations(self) -> bool:
        return self.instruction in ("sdot", "smull")

    @property
    def is_arm(self) -> bool:
        return "neon" in self.features

    @property
    def has_float16(self) -> bool:
        """Whether one instruction converts float16. If not, LLVM would call a helper that the loader cannot find."""
        return "f16c" in self.features or self.is_arm


_AVX2 = ("avx2", "fma", "f16c")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_DOTPROD = ("neon", "lse", "dotprod")
_I8MM = (*_DOTPROD, "i8mm")

# Best first. Every processor with AMX also has AVX-512 VNNI, and uses that.
TARGETS = (
    Target("avx512-vnni", (*_AVX512, "avx512vnni"), 16, 64, "vpdpbusd", 255),
    Target("avx512", _AVX512, 16, 64, "vpmaddubsw", 127),
    Target("avx-vnni", (*_AVX2, "avxvnni"), 8, 16, "vpdpbusd", 255),
    Target("avx2", _AVX2, 8, 16, "vpmaddubsw", 127),
    Target("neon-matrix", _I8MM, 4, 16, "usmmla", 255),
    Target("neon-i8mm", _I8MM, 4, 16, "usdot", 255),
    Target("neon-dotprod", _DOTPROD, 4, 16, "sdot", 127),
    Target("neon", ("neon",), 4, 16, "smull", 127),
    Target("portable", (), 4, 16, "", 0),
)


def targets_for(features: set[str], core: str = "generic") -> list[Target]:
    """Return the targets that a processor with these features can run, best first. `core` is LLVM's name for it."""
    targets = [target for target in TARGETS if features.issuperset(target.features)]
    if "i8mm" in features and core.startswith(("apple", "oryon")):
        # Arm's own cores do twice as much with the matrix instruction as with the dot product. These do no more.
        targets[0], targets[1] = targets[1], targets[0]
    return targets


def host_targets() -> list[Target]:
    if llvm.get_process_triple().startswith(("aarch64", "arm64")):
        return targets_for(arm_features(), llvm.get_host_cpu_name())  # LLVM does not report the features that matter
    return targets_for({name for name, present in llvm.get_host_cpu_features().items() if present})


def chosen_target() -> Target:
    """Return the best target for this processor, unless the environment names another."""
    targets = {target.name: target for target in host_targets()}
    name = os.environ.get(TARGET_VARIABLE) or next(iter(targets))
    if name not in targets:
        raise ValueError(f"{TARGET_VARIABLE} is {name!r}, but this processor runs only {', '.join(targets)}")
    return targets[name]
