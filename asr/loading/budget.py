"""Sharing out the memory budget. What the models and the pipeline do not need goes to pages."""

import math
from collections.abc import Sequence

import psutil

from asr.core.errors import MemoryBudgetError
from asr.core.results import MemoryPlan
from asr.core.settings import Settings, cgroup_limits, parse_bytes
from asr.engine.profile import resident_bytes
from asr.engine.sizes import silence_bytes, window_bytes
from asr.loading.load import LoadedModel

DEFAULT_SHARE = 0.8
WORKING_MARGIN = 1.25  # the allocator's peak varies from run to run
AUDIO_BYTES = 200 * 10**6  # codecs, voice activity, and the samples of the windows in flight
PAGES_MARGIN = 1.1  # pages of different sizes leave holes between them


def plan_memory(loaded: Sequence[LoadedModel], settings: Settings) -> MemoryPlan:
    resident = resident_bytes()
    if settings.memory_budget is not None:
        budget = parse_bytes(settings.memory_budget, "memory_budget")
    else:
        limits = [limit for [limit] in cgroup_limits("memory.max") + cgroup_limits("memory/memory.limit_in_bytes")]
        budget = int(DEFAULT_SHARE * min([psutil.virtual_memory().available + resident, *limits]))

    working = int(WORKING_MARGIN * max(each.working_bytes for each in loaded))  # one model runs at a time
    pinned = sum(silence_bytes(each.model, each.kernels) for each in loaded)
    window = max(window_bytes(each.model, each.kernels) for each in loaded)
    needed = resident + working + AUDIO_BYTES + pinned + int(PAGES_MARGIN * window)
    if budget < needed:
        # Rounded up with room to spare, so that the figure also holds at the next start.
        advice = f"at least {math.ceil(needed * 1.02 / 10**7) * 10} MB is needed"
        raise MemoryBudgetError(f"the memory budget of {budget / 10**6:.0f} MB is too small: {advice}")
    pages = budget - resident - working - AUDIO_BYTES
    return MemoryPlan(
        budget_bytes=budget,
        resident_bytes=resident,
        working_bytes=working,
        audio_bytes=AUDIO_BYTES,
        page_bytes=pages,
        window_bytes=window,
        windows=(pages - pinned) // window if window else 0,
        needed_bytes=needed,
    )
