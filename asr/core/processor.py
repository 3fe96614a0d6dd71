"""What only the operating system can tell about the processor: its Arm features, and which of its cores are slow."""

import ctypes
import os
import struct
import sys
from pathlib import Path

_AT_HWCAP, _AT_HWCAP2 = 16, 26
_RELATION_PROCESSOR_CORE = 0


def arm_features() -> set[str]:
    """Return the features of this 64-bit Arm processor that the kernels can use, by LLVM's names."""
    if sys.platform == "darwin":
        dotprod, i8mm = _sysctl("hw.optional.arm.FEAT_DotProd"), _sysctl("hw.optional.arm.FEAT_I8MM")
    elif sys.platform == "win32":
        is_present = ctypes.windll.kernel32.IsProcessorFeaturePresent
        dotprod, i8mm = is_present(43), is_present(66)  # PF_ARM_V82_DP_ and PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE
    else:
        getauxval = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
        dotprod, i8mm = getauxval(_AT_HWCAP) >> 20 & 1, getauxval(_AT_HWCAP2) >> 13 & 1
    # The atomic instructions, lse, became compulsory a version of the architecture before the dot product appeared.
    features = {"neon": True, "lse": dotprod, "dotprod": dotprod, "i8mm": i8mm}
    return {name for name, present in features.items() if present}


def fast_and_slow_cores() -> tuple[int, int]:
    """Count the physical cores of each kind. Where all are alike, none is slow."""
    if sys.platform == "darwin":
        fast = _sysctl("hw.perflevel0.physicalcpu") or _sysctl("hw.physicalcpu")
        return fast, _sysctl("hw.physicalcpu") - fast
    if sys.platform == "win32":
        size = ctypes.c_uint32()
        describe = ctypes.windll.kernel32.GetLogicalProcessorInformationEx
        describe(_RELATION_PROCESSOR_CORE, None, ctypes.byref(size))
        records = ctypes.create_string_buffer(size.value)
        describe(_RELATION_PROCESSOR_CORE, records, ctypes.byref(size))
        return windows_cores(records.raw)
    return linux_cores(os.sched_getaffinity(0))


def linux_cores(cpus: set[int], devices: Path = Path("/sys/devices")) -> tuple[int, int]:
    """Count the fast and slow cores behind these logical processors."""
    intel_efficient = _cpu_list(_text(devices / "cpu_atom/cpus"))
    capacities = {}
    for cpu in cpus:
        folder = devices / f"system/cpu/cpu{cpu}"
        core = min(_cpu_list(_text(folder / "topology/thread_siblings_list")), default=cpu)
        capacities[core] = 0 if cpu in intel_efficient else int(_text(folder / "cpu_capacity") or 1024)
    best = max(capacities.values())
    fast = sum(capacity >= best * 2 / 3 for capacity in capacities.values())  # Arm's middle cores count as fast
    return fast, len(capacities) - fast


def windows_cores(records: bytes) -> tuple[int, int]:
    """Count the fast and slow cores in an array of SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX, one for each core."""
    classes = []
    while records:
        _relationship, size, _flags, efficiency_class = struct.unpack_from("<IIBB", records)
        classes.append(efficiency_class)  # the highest is the fastest
        records = records[size:]
    fast = classes.count(max(classes, default=0))
    return fast, len(classes) - fast


def cores_by_location() -> list[int]:
    """Return the cores that we may use, with those of one socket, and the threads of one core, side by side.

    Empty where a process cannot be bound to cores.
    """

    def location(cpu: int) -> list[int]:
        folder = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
        return [*(int(_text(folder / name) or 0) for name in ("physical_package_id", "core_id")), cpu]

    return sorted(os.sched_getaffinity(0), key=location) if hasattr(os, "sched_getaffinity") else []


def _sysctl(name: str) -> int:
    """Return a number that macOS knows by name, or 0 if it knows none."""
    number, size = ctypes.c_int32(), ctypes.c_size_t(4)
    ctypes.CDLL(None).sysctlbyname(name.encode(), ctypes.byref(number), ctypes.byref(size), None, ctypes.c_size_t(0))
    return number.value


def _text(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""


def _cpu_list(text: str) -> set[int]:
    """Parse a list such as 0-3,8."""
    ranges = [part.split("-") for part in text.split(",") if part]
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}
