"""Sharing out the memory budget. What the models and the pipeline do not need goes to pages."""

import math
from collections.abc import Sequence

import psutil
import torch

from asr.core.errors import MemoryBudgetError
from asr.core.memory import DEFAULT_SHARE, cpu_budget_bytes
from asr.core.results import MemoryPlan
from asr.core.settings import Settings
from asr.engine.profile import cache_spec, reserved_gpu_bytes, resident_bytes
from asr.engine.sizes import Limits
from asr.kernels.cpu.buffer import MOST_KEPT_BYTES
from asr.loading import sharing
from asr.loading.entry_files import bytes_read_ahead
from asr.loading.load import LoadedModel

WORKING_MARGIN = 1.25  # the allocator's peak varies from run to run
AUDIO_BYTES = 200 * 10**6  # codecs, voice activity, and the samples of the windows in flight
SPEAKER_WEIGHT_BYTES = 90 * 10**6  # both networks: measured at 72 MB
SPEAKER_BATCH_BYTES = 128 * 10**6  # the peak of one batch: measured at up to 102 MB
PAGES_MARGIN = 1.1  # pages of different sizes leave holes between them
GPU_WINDOWS_PER_SEQUENCE = 2  # the most that are worth pages: one that runs, and one that waits for a follow-up


def plan_memory(loaded: Sequence[LoadedModel], settings: Settings) -> MemoryPlan:
    """Split the budget between weights, steps, audio and pages. Raises if it has no room for one window."""
    specs = [cache_spec(each.model, each.kernels) for each in loaded]
    window = max(spec.window_bytes for spec in specs)
    if loaded[0].kernels.on_gpu:
        resident, audio = reserved_gpu_bytes(), 0
        working = int(WORKING_MARGIN * sum(each.working_bytes for each in loaded))  # each keeps its graphs
        # Unlike a CPU's, the pages are all taken at the start.
        useful_pages = GPU_WINDOWS_PER_SEQUENCE * Limits.of(loaded[0].kernels).sequences * window
        budget = _gpu_budget(settings, resident, resident + working + useful_pages)
    else:
        resident, audio = _own_resident_bytes() - bytes_read_ahead(), AUDIO_BYTES
        working = int(WORKING_MARGIN * max(each.working_bytes for each in loaded))  # one model runs at a time
        working += MOST_KEPT_BYTES * sum(each.kernels.quantised for each in loaded[1:])  # but each keeps a buffer
        budget = cpu_budget_bytes(settings, sharing.engines() * resident) // sharing.engines()

    needed = resident + working + audio + int(PAGES_MARGIN * window)
    if budget < needed:
        _refuse(budget, needed)
    pages = budget - resident - working - audio
    return MemoryPlan(
        budget_bytes=budget,
        resident_bytes=resident,
        working_bytes=working,
        audio_bytes=audio,
        page_bytes=pages,
        window_bytes=window,
        windows=pages // window if window else 0,
        needed_bytes=needed,
    )


def fit_speaker_models(plan: MemoryPlan, settings: Settings) -> tuple[int, int]:
    """Return how many batches of diarization may run at once, and how much of the pages' memory that takes."""
    if settings.device == "cuda":  # the budget is the card's, and they run on the CPU
        return settings.thread_count, 0
    spare = plan.budget_bytes - plan.needed_bytes - SPEAKER_WEIGHT_BYTES
    if spare < SPEAKER_BATCH_BYTES:
        _refuse(plan.budget_bytes, plan.needed_bytes + SPEAKER_WEIGHT_BYTES + SPEAKER_BATCH_BYTES, " for diarization")
    batches = min(settings.thread_count, max(1, spare // 2 // SPEAKER_BATCH_BYTES))  # half stays for pages
    return batches, SPEAKER_WEIGHT_BYTES + batches * SPEAKER_BATCH_BYTES


def _refuse(budget: int, needed: int, purpose: str = "") -> None:
    if (engines := sharing.engines()) > 1:
        budget, needed = engines * budget, engines * needed
        purpose += f" {'in' if purpose else 'for'} {engines} engines"
    # Rounded up with room to spare, so that the figure also holds at the next start.
    advice = f"at least {math.ceil(needed * 1.02 / 10**7) * 10} MB is needed"
    raise MemoryBudgetError(f"the memory budget of {budget / 10**6:.0f} MB is too small{purpose}: {advice}")


def _own_resident_bytes() -> int:
    """Return the process's memory, with only this engine's part of the files that all of them map."""
    resident, mapped = resident_bytes(), getattr(psutil.Process().memory_info(), "shared", 0)
    return resident - mapped + mapped // sharing.engines()


def _gpu_budget(settings: Settings, resident: int, most_useful: int) -> int:
    free, total = torch.cuda.mem_get_info()
    budget, available = settings.budget_bytes(total), free + resident
    if budget is None:
        return min(int(DEFAULT_SHARE * available), most_useful)
    if budget > available:
        cause = f"is more than the {available / 10**6:.0f} MB that the GPU has available"
        raise MemoryBudgetError(f"the memory budget of {budget / 10**6:.0f} MB {cause}")
    return budget
