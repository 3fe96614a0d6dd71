"""How the engine runs: what is fixed when a model is loaded."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asr.core.checks import check_fields, check_range
from asr.core.errors import OptionError
from asr.core.processor import fast_and_slow_cores

DEFAULT_MODEL = "auto"
DEFAULT_DETECTOR = "base"
DEFAULT_ALIGNER = "base"
NAME_CLASSIFIER = "dslim/bert-base-NER"  # for redaction

_DTYPE_DEVICES = {"int8": "cpu", "float16": "cuda", "bfloat16": "cuda"}
_UNIT_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Engine settings.

    Parameters
    ----------
    device
        Where to run. auto is the CPU, unless the dtype needs a GPU. cuda is an NVIDIA GPU.
    dtype
        The arithmetic. auto is 16 bits on a GPU. On a CPU it is int8 for a model that has been measured in it.
    threads
        Threads for the arithmetic. The default is one for each usable core. Slow cores count only if many.
    memory_budget
        The most memory for the whole process, or with a GPU the most of the card's: a size such as 2GB or 900MiB, or
        a share such as 50%. The default is 80% of what is available.
    exact
        float32 with no approximation, and no rewriting of the text. Slower; for comparing with other implementations.
    enforce_eager
        On a GPU, use plain torch, with no Triton kernels or CUDA graphs.
    encoder_cache
        Memory for the encoder outputs of finished clips, in case the same audio comes again.
    detector
        A model to tell the language, or none. By default a model tells it itself, and Whisper base does for one that
        cannot.
    aligner
        A model to time words: a wav2vec2 CTC checkpoint, a Whisper, or none. By default a model times them itself, and
        Whisper base does for one that cannot.
    speaker_model
        For diarization, CAM++ as an .onnx or .pt file, its folder, or hf://OWNER/NAME/FILE. The default is downloaded.
    segmentation_model
        For diarization, pyannote's segmentation 3.0 as an .onnx file, likewise.
    max_active
        Recordings transcribed at once, of which a quarter may be longer than a minute. Others wait their turn.
    """

    device: Literal["auto", "cpu", "cuda"] = "auto"
    dtype: Literal["auto", "int8", "float16", "bfloat16", "float32"] = "auto"
    threads: int | None = None
    memory_budget: str | int | None = None
    exact: bool = False
    enforce_eager: bool = False
    encoder_cache: str | int = "128MB"
    detector: str | None = None
    aligner: str | None = None
    speaker_model: str | None = None
    segmentation_model: str | None = None
    max_active: int = 32

    def __post_init__(self) -> None:
        check_fields(self)
        check_range("threads", self.threads, 1, 1024)
        check_range("max_active", self.max_active, 1, 10**4)
        if self.exact and self.dtype not in ("auto", "float32"):
            raise OptionError(f"exact means float32, so it cannot be combined with dtype {self.dtype}", "dtype")
        if self.device != "auto" and self.required_device != self.device:
            raise OptionError(f"dtype {self.dtype} runs only on the device {self.required_device}", "dtype")
        self.budget_bytes(total_bytes=0)
        parse_bytes(self.encoder_cache, "encoder_cache")

    @property
    def thread_count(self) -> int:
        return self.threads or default_threads(usable_cores(), *fast_and_slow_cores())

    @property
    def required_device(self) -> str:
        """The device that these settings leave no choice about, or else auto."""
        return _DTYPE_DEVICES.get(self.dtype, self.device)

    def budget_bytes(self, total_bytes: int) -> int | None:
        """Return the memory budget on a device with this much memory, if one is set."""
        if self.memory_budget is None:
            return None
        if share := re.fullmatch(r"(\d+(?:\.\d+)?) *%", str(self.memory_budget).strip()):
            check_range("memory_budget", float(share[1]), 0, 100, above=True)
            return int(float(share[1]) / 100 * total_bytes)
        return parse_bytes(self.memory_budget, "memory_budget")


def parse_bytes(size: str | int, option: str) -> int:
    """Return a count of bytes, or a number with a unit: GB and G are 10**9, GiB and Gi are 2**30."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i)?)?b?", str(size).strip().lower())
    if not match:
        raise OptionError(f"{option} must be a size such as 2GB or 900MiB, not {size!r}", option)
    number, unit, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** _UNIT_POWERS[unit or ""])


def default_threads(usable: int, fast_cores: int, slow_cores: int) -> int:
    """Return how many threads to run. Every kernel waits for its slowest task, so slow cores must be many to pay."""
    if not slow_cores:
        return usable
    return min(usable, fast_cores + slow_cores if slow_cores >= 2 * fast_cores else fast_cores)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*cgroup_limits("cpu.max"), *cgroup_limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def cgroup_limits(
    *files: str, root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> list[list[int]]:
    """Return the numbers in these control files, for our control group and for each one above it that sets them."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    own = Path(next((line.removeprefix("0::/") for line in lines if line.startswith("0::/")), ""))
    limits = []
    for group in (own, *own.parents):
        paths = [root / group / file for file in files]
        words = [word for path in paths if path.exists() for word in path.read_text().split()]
        if words and all(map(str.isdigit, words)):  # "max" and -1 mean no limit
            limits.append([int(word) for word in words])
    return limits
