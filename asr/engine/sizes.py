"""How much a step may hold, the page layouts of a model, and how much of the arena its work takes."""

from typing import NamedTuple

import torch

from asr.contract.family import Family
from asr.contract.model import Model
from asr.engine.memory import SLAB_BYTES, slabs_for
from asr.kernels.pages import CROSS_PAGE_ROWS, PageLayout
from asr.kernels.reference import Kernels

MAX_SEQUENCES = 64  # on a CPU
MAX_STEP_TOKENS = 512
MAX_GPU_CLIPS = 16
CARD_BYTES_PER_CLIP = 4 * 10**9


class Limits(NamedTuple):
    sequences: int  # running at once
    step_tokens: int
    encoder_clips: int  # in one step

    @classmethod
    def of(cls, kernels: Kernels) -> "Limits":
        """A GPU's grow with its memory, up to four times a CPU's sequences and tokens."""
        if not kernels.on_gpu:
            return cls(MAX_SEQUENCES, MAX_STEP_TOKENS, encoder_clips=1)
        _, card_bytes = torch.cuda.mem_get_info()
        clips = min(max(1, card_bytes // CARD_BYTES_PER_CLIP), MAX_GPU_CLIPS)
        scale = max(1, clips // 4)
        return cls(scale * MAX_SEQUENCES, scale * MAX_STEP_TOKENS, clips)


class Layouts(NamedTuple):
    output: PageLayout
    self_kv: PageLayout
    cross_kv: PageLayout | None

    @classmethod
    def of(cls, model: Family, kernels: Kernels) -> "Layouts":
        output = PageLayout(CROSS_PAGE_ROWS, (1, CROSS_PAGE_ROWS, model.encoder.width), torch.float32)
        cross_kv = model.decoder.cross_kv
        self_kv = kernels.self_layout(model.decoder.kv, model.decoder.float16_safe)
        return cls(output, self_kv, kernels.cross_layout(cross_kv) if cross_kv else None)


def _page_bytes(layout: PageLayout | None, rows: int) -> int:
    return layout.pages_for(rows) * slabs_for(layout) * SLAB_BYTES if layout else 0


def token_bytes(model: Family, kernels: Kernels, tokens: int) -> int:
    return _page_bytes(Layouts.of(model, kernels).self_kv, tokens)


def window_bytes(model: Model, kernels: Kernels) -> int:
    """The pages of the longest clip, with one sequence of the greatest length. A model that pools has none."""
    if not isinstance(model, Family):
        return 0
    layouts, rows = Layouts.of(model, kernels), model.encoder.rows(model.encoder.max_samples, False)
    audio_bytes = _page_bytes(layouts.output, rows) + _page_bytes(layouts.cross_kv, rows)
    return audio_bytes + token_bytes(model, kernels, model.decoder.max_positions)


def silence_bytes(model: Model, kernels: Kernels) -> int:
    """The pages that stay pinned for as long as the model is loaded."""
    if not isinstance(model, Family) or (silence := model.encoder.silence) is None:
        return 0
    return _page_bytes(Layouts.of(model, kernels).cross_kv, len(silence))
