"""Splitting a window into parts for a retry."""

from collections.abc import Iterator, Sequence

from asr.audio.window import Window, frames
from asr.pipeline.diagnosis import Stretch

SHORTEST_PART_FRAMES = frames(1.2)
SHORTEST_UTTERANCE_FRAMES = frames(0.8)  # a part that lies between pauses
CUT_SEARCH_FRAMES = frames(0.6)  # how far from the edge of a gap to look for a pause


def split_around(window: Window, doubtful: Sequence[Stretch], at_every_pause: bool = False) -> list[Window]:
    """Cut around the doubtful stretches, or failing that near the middle. No part, if the window is too short."""
    length = len(window.voice)
    cuts = [window.lead_in_frames]
    for frame, is_pause in _places_to_cut(window, doubtful, at_every_pause):
        shortest_frames = SHORTEST_UTTERANCE_FRAMES if is_pause else SHORTEST_PART_FRAMES
        if not cuts[-1] + shortest_frames <= frame <= length - shortest_frames:
            continue
        cut = frame if is_pause else window.best_cut(frame - CUT_SEARCH_FRAMES, frame + CUT_SEARCH_FRAMES)
        if window.part(cuts[-1], cut).clear_seconds() and window.part(cut, length).clear_seconds():
            cuts.append(cut)
    own_frames = length - cuts[0]
    if len(cuts) == 1 and own_frames >= 2 * SHORTEST_PART_FRAMES:
        cuts.append(window.best_cut(cuts[0] + own_frames // 3, length - own_frames // 3))
    return window.split(cuts[1:]) if len(cuts) > 1 else []


def _places_to_cut(window: Window, doubtful: Sequence[Stretch], at_every_pause: bool) -> Iterator[tuple[int, bool]]:
    """Yield frames in order, each with whether it is known to be the middle of a pause."""
    pauses = [(first + stop) // 2 for first, stop in window.pauses()] if at_every_pause else []
    for start, end in doubtful:
        yield frames(start), False
        yield from ((pause, True) for pause in pauses if frames(start) < pause < frames(end))
        yield frames(end), False
