"""Carrying the detected languages over to later audio, which may be too brief to show its own."""

from collections import defaultdict

from asr.live.drafts import Decode
from asr.pipeline.plan import Plan

TELLING_SECONDS = 2.0  # less speech than this, a "yes" or a cough, tells little of the language
SETTLING_SECONDS = 5.0  # while the speaker goes on, there is no hurry to settle it


class HeardLanguages:
    def __init__(self) -> None:
        self._heard = defaultdict[str, list[str]](list)  # by model, since each knows its own. The latest is last

    def of(self, plan: Plan) -> list[str]:
        return self._heard[plan.name]

    def note(self, plan: Plan, decode: Decode, least_speech_seconds: float) -> None:
        code = decode.words[-1].language if decode.words else None
        if code and decode.doubted_from is None and decode.window.speech_seconds() >= least_speech_seconds:
            self._heard[plan.name] = [*(each for each in self.of(plan) if each != code), code]
