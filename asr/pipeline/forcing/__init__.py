"""Forced alignment: timing given words in one window, by cross-attention or by a CTC head."""

from collections.abc import Sequence

from asr.contract.ctc import CtcFamily
from asr.engine.requests import Clip
from asr.pipeline.forcing import attention, ctc
from asr.pipeline.forcing.timing import Timing
from asr.pipeline.task import Task
from asr.pipeline.window import Window

__all__ = ["Timing", "force"]


async def force(
    task: Task, clip: Clip, window: Window, language: str | None, words: Sequence[str]
) -> list[Timing] | None:
    """Time all the words, with the clip's model. None if they do not fit, or the model cannot spell them."""
    if isinstance(clip.model, CtcFamily):
        return await ctc.force(task, clip, window, words)
    return await attention.force(task, clip, window, language, words)
