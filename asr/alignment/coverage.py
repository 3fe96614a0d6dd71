"""Comparing the placed words with voice activity: which speech the text lacks, and whether it matches at all."""

from collections.abc import Iterator, Sequence

import numpy as np

from asr.alignment.follower import Placement
from asr.alignment.script import Script
from asr.audio.window import CLEAR_VOICE, FRAME_SECONDS, Window, runs
from asr.core.results import Notice
from asr.timing.borders import FADE_SECONDS

LEAST_MATCHING_SHARE = 0.25  # of the text or of the speech, since either may be a small part of the other
EXTRA_SPEECH_SECONDS = 0.8  # between two words, from which it is reported


class Speech:
    """When a recording has a clear voice."""

    def __init__(self) -> None:
        self._edges = [0.0]  # then each stretch's start and end
        self._totals = [0.0]  # the seconds of speech before each edge

    def add(self, window: Window) -> None:
        for first, stop in runs(window.voice >= CLEAR_VOICE):
            self._edges += [window.start + first * FRAME_SECONDS, window.start + stop * FRAME_SECONDS]
            self._totals += [self._totals[-1], self._totals[-1] + (stop - first) * FRAME_SECONDS]

    def mismatch(self, script: Script, placements: Sequence[Placement]) -> str | None:
        """Return why the text cannot be that of the recording, if it cannot."""
        sure = [placement for placement in placements if placement.is_sure]
        text_share = sum(len(script.words[each.word].letters) for each in sure) / max(1, len(script.letters))
        times = np.array([(each.start, each.end) for each in sure]).reshape(-1, 2)
        covered_seconds = np.diff(np.interp(times, self._edges, self._totals)).sum()
        if max(text_share, covered_seconds / max(self._totals[-1], 1)) >= LEAST_MATCHING_SHARE:
            return None
        if not self._totals[-1]:
            return "the text does not match the audio, which seems to have no speech"
        return f"the text does not match the audio: {len(sure):,} of its {len(script.words):,} words were recognised"

    def without_text(self, placements: Sequence[Placement]) -> Iterator[Notice]:
        edges = np.array(self._edges)
        word_edges = [seconds for each in placements for seconds in (each.start, each.end + FADE_SECONDS)]
        gaps = np.array([0, *word_edges, edges[-1]]).reshape(-1, 2)
        spoken_seconds = np.diff(np.interp(gaps, edges, self._totals))[:, 0]
        for start, end in gaps[spoken_seconds >= EXTRA_SPEECH_SECONDS].tolist():
            # An odd number of edges before a time means that it lies in a pause.
            after, before = int(np.searchsorted(edges, start, "right")), int(np.searchsorted(edges, end))
            start, end = edges[after] if after % 2 else start, edges[before - 1] if before % 2 else end
            message = "there is speech here that the text does not have"
            yield Notice("unwritten_speech", message, round(float(start), 3), round(float(end), 3))
