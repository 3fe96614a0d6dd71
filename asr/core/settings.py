"""How the engine runs: what is fixed when a model is loaded."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asr.core.checks import check_fields, check_range
from asr.core.errors import OptionError

DEFAULT_MODEL = "small"
DEFAULT_DETECTOR = "base"

_UNIT_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Engine settings.

    Parameters
    ----------
    device
        Where to run. This release runs on the CPU.
    dtype
        The arithmetic. auto is int8 where the model and the processor allow it.
    threads
        Threads for the arithmetic. The default is the number of cores that the process may use.
    memory_budget
        The most memory for the whole process, such as 2GB or 900MiB. The default is 80% of what is available.
    exact
        float32 with no approximation. Slower; for comparing with other implementations.
    encoder_cache
        Memory for the encoder outputs of finished clips, in case the same audio comes again.
    detector
        A model to tell the language, or none. By default a model tells it itself, and Whisper base does for one that
        needs a language and cannot.
    """

    device: Literal["auto", "cpu"] = "auto"
    dtype: Literal["auto", "int8", "float32"] = "auto"
    threads: int | None = None
    memory_budget: str | int | None = None
    exact: bool = False
    encoder_cache: str | int = "128MB"
    detector: str | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        check_range("threads", self.threads, 1, 1024)
        if self.exact and self.dtype == "int8":
            raise OptionError("exact means float32, so it cannot be combined with dtype int8", "dtype")
        parse_bytes(self.memory_budget or 0, "memory_budget")
        parse_bytes(self.encoder_cache, "encoder_cache")

    @property
    def thread_count(self) -> int:
        return self.threads or usable_cores()


def parse_bytes(size: str | int, option: str) -> int:
    """A count of bytes, or a number with a unit: GB and G are 10**9, GiB and Gi are 2**30."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i)?)?b?", str(size).strip().lower())
    if not match:
        raise OptionError(f"{option} must be a size such as 2GB or 900MiB, not {size!r}", option)
    number, unit, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** _UNIT_POWERS[unit or ""])


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*cgroup_limits("cpu.max"), *cgroup_limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def cgroup_limits(
    *files: str, root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> list[list[int]]:
    """The numbers in these control files, for our control group and for each one above it that sets them."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    own = Path(next((line.removeprefix("0::/") for line in lines if line.startswith("0::/")), ""))
    limits = []
    for group in (own, *own.parents):
        paths = [root / group / file for file in files]
        words = [word for path in paths if path.exists() for word in path.read_text().split()]
        if words and all(map(str.isdigit, words)):  # "max" and -1 mean no limit
            limits.append([int(word) for word in words])
    return limits
