"""How much a step may hold, and how much of the arena a model's work takes."""

from typing import NamedTuple

from asr.engine.memory import SLAB_BYTES, slabs_for
from asr.kernels.pages import PageLayout
from asr.kernels.reference import Kernels

MAX_SEQUENCES = 64  # on a CPU
MAX_STEP_TOKENS = 512
MAX_ENCODER_CLIPS = 16
DEVICE_BYTES_PER_CLIP = 4 * 10**9


class Limits(NamedTuple):
    sequences: int  # running at once
    step_tokens: int
    encoder_clips: int  # in one step

    @classmethod
    def of(cls, kernels: Kernels) -> "Limits":
        """Return a back end's limits. They grow with an accelerator's memory, to four times a CPU's sequences."""
        clips = min(max(1, kernels.accelerator_bytes() // DEVICE_BYTES_PER_CLIP), MAX_ENCODER_CLIPS)
        scale = max(1, clips // 4)
        return cls(scale * MAX_SEQUENCES, scale * MAX_STEP_TOKENS, clips)


def page_bytes(layout: PageLayout | None, rows: int) -> int:
    """Return how much of the arena this many rows take."""
    return layout.pages_for(rows) * slabs_for(layout) * SLAB_BYTES if layout else 0


class CacheSpec(NamedTuple):
    """The kinds of page that a model keeps, and the most rows of each. It need not keep any."""

    encoder_output: PageLayout | None = None
    self_kv: PageLayout | None = None
    cross_kv: PageLayout | None = None
    window_rows: int = 0  # of the longest clip
    max_positions: int = 0

    @property
    def window_bytes(self) -> int:
        """The pages of the longest clip, with one sequence of the greatest length."""
        audio_bytes = page_bytes(self.encoder_output, self.window_rows) + page_bytes(self.cross_kv, self.window_rows)
        return audio_bytes + page_bytes(self.self_kv, self.max_positions)
