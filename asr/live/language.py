"""Carrying a detected language over to later audio, which may be too brief to show it."""

from asr.live.decoding import Decode
from asr.pipeline.task import Task
from asr.pipeline.window import Window

TELLING_SECONDS = 2.0  # less speech than this, a "yes" or a cough, tells little of the language
SETTLING_SECONDS = 5.0  # while the speaker goes on, there is no hurry to settle it


class HeardLanguages:
    def __init__(self) -> None:
        self._heard: dict[str, tuple[str, bool]] = {}  # by model, since each knows its own: a code, and if it is sure

    def choose(self, task: Task, window: Window) -> str | None:
        """Return the language to take for granted in this window, if any."""
        code, is_sure = self._heard.get(task.name, (None, False))
        return code if _carries_over(task) and (is_sure or window.seconds < TELLING_SECONDS) else None

    def note(self, task: Task, decode: Decode, least_speech_seconds: float) -> None:
        code = decode.words[-1].language if decode.words else None
        if code and _carries_over(task) and decode.window.speech_seconds() >= least_speech_seconds:
            self._heard[task.name] = code, all(notice.code != "uncertain_language" for notice in decode.warnings)


def _carries_over(task: Task) -> bool:
    """Whether the language is left open. A caller who lists several expects them to alternate."""
    return bool(task.candidates) and not (task.options.languages or task.options.language_per_window)
