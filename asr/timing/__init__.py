"""When words are spoken within one window, by a decoder's cross-attention or by a CTC head."""

from collections.abc import Sequence

from asr.audio.window import Window
from asr.contract.ctc import CtcFamily
from asr.engine.client import EngineClient
from asr.engine.requests import Clip
from asr.timing import attention, ctc
from asr.timing.borders import Timing

__all__ = ["Timing", "force"]


async def force(
    engine: EngineClient, clip: Clip, window: Window, language: str | None, words: Sequence[str]
) -> list[Timing] | None:
    """Time all the words, with the clip's model. None if they do not fit, or the model cannot spell them."""
    if isinstance(clip.model, CtcFamily):
        return await ctc.force(engine, clip, window, words)
    return await attention.force(engine, clip, window, language, words)
