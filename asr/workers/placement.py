"""How many engines suit a machine, and which of its cores or cards each one gets."""

import ctypes
import os
import sys
from dataclasses import replace
from itertools import accumulate, pairwise

from asr.core.checks import check_range
from asr.core.errors import OptionError
from asr.core.memory import cpu_budget_bytes
from asr.core.processor import cores_by_location, fast_and_slow_cores
from asr.core.settings import Settings
from asr.workers.process import Place

MAX_ENGINES = 256
MAX_ACTIVE = 10**4
# Fewer threads for each engine give more throughput, and more give a quicker reply to one client.
THREADS_PER_ENGINE = 4
THREADS_PER_BATCH_ENGINE = 2
BYTES_PER_ENGINE = 3 * 10**9  # so that each has room for any of auto's models, and for pages


def default_engines(settings: Settings, is_batch: bool = False) -> int:
    """Return one for each card, or as many as the threads and the memory allow."""
    if settings.required_device == "cuda":
        return max(1, len(_cards()))
    if settings.exact or settings.dtype == "float32":  # each engine would need weights of its own
        return 1
    threads_each = THREADS_PER_BATCH_ENGINE if is_batch else THREADS_PER_ENGINE
    return max(1, min(settings.thread_count // threads_each, cpu_budget_bytes(settings) // BYTES_PER_ENGINE))


def place_engines(count: int, settings: Settings) -> list[tuple[Place, Settings]]:
    """Return each engine's place and settings. The threads are shared out, and none has less than one."""
    check_range("engines", count, 1, MAX_ENGINES)
    if settings.threads and settings.threads < count:
        raise OptionError(f"{count} engines need at least as many threads, not {settings.threads}", "engines")
    # The queue is in front of the engines, so none of them is to hold a recording back.
    settings = replace(settings, max_active=min(count * settings.max_active, MAX_ACTIVE))
    each = [replace(settings, threads=max(1, share)) for share in _shares(settings.thread_count, count)]
    return list(zip(_places(count, settings), each, strict=True))


def _places(count: int, settings: Settings) -> list[Place]:
    if count > 1 and settings.required_device == "cuda":
        if count > len(cards := _cards()):
            raise OptionError(f"{count} engines need a GPU each, and this machine has {len(cards)}", "engines")
        return [Place(card=card) for card in cards[:count]]
    cores, (_, slow_cores) = cores_by_location(), fast_and_slow_cores()
    if count == 1 or len(cores) < count or slow_cores:  # no engine is to be left with the slow ones alone
        return [Place()] * count
    return [Place(tuple(cores[first:stop])) for first, stop in pairwise([0, *accumulate(_shares(len(cores), count))])]


def _shares(total: int, count: int) -> list[int]:
    return [len(range(index, total, count)) for index in range(count)]


def _cards() -> list[str]:
    """Return the visible cards, as CUDA_VISIBLE_DEVICES names them. The driver counts them, without torch."""
    count = ctypes.c_int(0)
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return []
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[: count.value] if named else [str(index) for index in range(count.value)]
