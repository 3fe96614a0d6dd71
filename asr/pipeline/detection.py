"""Asking a detector which language a window is in, or each of its utterances, or whether anybody speaks."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from asr.audio.window import FRAME_SAMPLES, SPEECH, Window, frames
from asr.contract.family import DecoderFamily, Family, Instruction
from asr.engine.requests import Clip
from asr.pipeline.plan import Plan
from asr.sampling.params import SamplingParams

SHORTEST_UTTERANCE_SECONDS = 0.4  # of speech
LONGEST_UTTERANCE_FRAMES = frames(4)
SHORTEST_PAUSE_FRAMES = 3

Frames = tuple[int, int]  # the first, and the one after the last


def utterances(window: Window) -> list[Frames]:
    """Divide a window at its pauses, and long speech at its quietest moments. A lead-in is a part of its own."""
    cuts, length = [window.lead_in_frames], len(window.voice)
    for first, stop in window.pauses(SHORTEST_PAUSE_FRAMES, below=SPEECH):
        sides = window.part(cuts[-1], max(first, cuts[-1])), window.part(stop, length)
        if min(side.speech_seconds() for side in sides) >= SHORTEST_UTTERANCE_SECONDS:
            cuts.append((first + stop) // 2)
    parts = [part for bounds in pairwise([*cuts, length]) for part in _shortened(window, bounds)]
    return [(0, window.lead_in_frames), *parts] if window.lead_in_frames else parts


def _shortened(window: Window, bounds: Frames) -> list[Frames]:
    parts = halves(window, bounds, LONGEST_UTTERANCE_FRAMES)
    return parts if len(parts) == 1 else [part for half in parts for part in _shortened(window, half)]


def halves(window: Window, bounds: Frames, most_frames: int) -> list[Frames]:
    """Cut a part in two near its middle, if it has more than this much speech."""
    first, stop = bounds
    spoken = first + np.flatnonzero(window.voice[first:stop] >= SPEECH)
    if len(spoken) <= most_frames:
        return [bounds]
    cut = window.best_cut(int(spoken[len(spoken) // 4]), int(spoken[-len(spoken) // 4]))
    return [(first, cut), (cut, stop)]


async def probe_language(plan: Plan, detector: Family, clip: Clip, parts: Sequence[Frames | None]) -> np.ndarray:
    """Return the probabilities of the detector's languages for these parts of a clip: [parts, languages].

    None is the whole clip. All share one run of the encoder, and that is the clip's own if it is for this model.
    """
    probe = detector.language_probe
    assert probe
    heard = clip
    if clip.model is not detector:
        heard = Clip(detector, clip.samples[: detector.encoder.max_samples], priority=clip.priority)

    def rows_of(part: Frames | None) -> range | None:
        rows = part and probe.row_samples and range(*(frame * FRAME_SAMPLES // probe.row_samples for frame in part))
        return rows or None

    try:
        role = "detector" if detector is plan.detector else "scout"
        return await plan.engine.detect(heard, role, [*map(rows_of, parts)])
    finally:
        if heard is not clip:
            plan.engine.release(heard, keep=detector is plan.aligner)  # which will hear it again


async def probe_no_speech(plan: Plan, clip: Clip) -> float | None:
    """Return a helper's probability that nobody speaks, for a decoder that cannot tell."""
    others = (each for each in (plan.scout, plan.aligner, plan.detector) if each is not clip.model)
    helper = next((each for each in others if isinstance(each, DecoderFamily)), None)
    if not (helper and isinstance(clip.model, DecoderFamily)):
        return None
    heard = Clip(helper, clip.samples[: helper.encoder.max_samples], priority=clip.priority)
    params = SamplingParams(rules=helper.rules(True, ()), beam_policy=helper.beam_policy, max_tokens=1)
    try:
        _, no_speech = await plan.engine.generate(heard, Instruction(language=None), params, False, max_tokens=1)
        return no_speech
    finally:
        plan.engine.release(heard, keep=False)
