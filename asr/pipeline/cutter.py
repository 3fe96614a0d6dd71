"""Cutting a stream of audio into windows at its pauses, and leaving out the long ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from asr.audio import Recording, VoiceDetector
from asr.audio.voice import Network, run_network
from asr.audio.window import FRAME_SAMPLES, MAYBE_SPEECH, Window, frames

MARGIN_FRAMES = frames(0.5)  # kept on both sides of speech, for soft beginnings and endings
LONG_PAUSE_FRAMES = frames(2.5)  # ends a window
OWN_WINDOW_FRAMES = frames(5)  # where nothing is skipped, a shorter stretch of non-speech joins the speech beside it
CUT_FROM = 0.6  # a full window is cut somewhere after this share of its length
LEAD_IN_SEARCH_FRAMES = frames(0.4)


@dataclass(frozen=True, kw_only=True)
class CutRules:
    max_frames: int
    skips_non_speech: bool = True
    lead_in_frames: int = 0


def cut_windows(
    recording: Recording, start: float, rules: CutRules, network: Network = run_network
) -> Iterator[list[Window]]:
    """Yield the windows that each block completes, which may be none."""
    detector, cutter = VoiceDetector(network), Cutter(start, rules)
    for block in recording.blocks():
        padded = np.pad(block, (0, -len(block) % FRAME_SAMPLES))  # only the last block can need it
        yield cutter.add(block, detector.probabilities(padded))
    yield cutter.finish()


def cut_again(window: Window, rules: CutRules) -> list[Window]:
    """Return the window in parts that keep to these rules, in their length and their overlap."""
    if not rules.lead_in_frames and (window.lead_in_frames or window.is_continued):
        window = replace(window.part(window.lead_in_frames, len(window.voice)), is_continued=False)
    if len(window.voice) <= rules.max_frames:
        return [window]
    cutter = Cutter(window.start, rules)
    cutter.rest = window
    parts = cutter.finish()
    return [*parts[:-1], *(replace(last, is_continued=window.is_continued) for last in parts[-1:])]


class Cutter:
    def __init__(self, start: float, rules: CutRules) -> None:
        self.rest = Window(start, np.zeros(0, np.float32), np.zeros(0, np.float32))
        self.rules = rules

    def add(self, samples: np.ndarray, voice: np.ndarray) -> list[Window]:
        rest = self.rest
        self.rest = replace(
            rest, samples=np.concatenate([rest.samples, samples]), voice=np.concatenate([rest.voice, voice])
        )
        return list(self._windows(at_end=False))

    def finish(self) -> list[Window]:
        return list(self._windows(at_end=True))

    def _windows(self, at_end: bool) -> Iterator[Window]:
        while True:
            idle_frames, has_speech = self._leading_non_speech()
            if self.rules.skips_non_speech:
                self._take(idle_frames)
            elif idle_frames > self.rules.max_frames:
                yield self._take(self.rules.max_frames)
                continue
            elif has_speech and idle_frames >= min(OWN_WINDOW_FRAMES, self.rules.max_frames // 4):
                yield self._take(idle_frames)
            elif at_end and not has_speech and len(self.rest.voice):
                yield self._take(min(len(self.rest.voice), self.rules.max_frames))
                continue

            if not has_speech:
                return
            if stop := self._stop_at_a_pause(at_end):
                yield self._take(stop)
            elif len(self.rest.voice) > self.rules.max_frames:
                yield self._take_within_speech()
            elif at_end:
                yield self._take(len(self.rest.voice))
            else:
                return

    def _leading_non_speech(self) -> tuple[int, bool]:
        """Return the frames before the margin of the first speech, and whether there is any speech."""
        if self.rest.lead_in_frames:
            return 0, True
        spoken = np.flatnonzero(self.rest.voice >= MAYBE_SPEECH)
        first = int(spoken[0]) if len(spoken) else len(self.rest.voice)
        return max(0, first - MARGIN_FRAMES), len(spoken) > 0

    def _stop_at_a_pause(self, at_end: bool) -> int | None:
        """Return the frame at which a pause ends the window, if one does in the audio so far."""
        rules, length = self.rules, len(self.rest.voice)
        for first, stop in self.rest.pauses():
            if not 0 < first <= rules.max_frames - MARGIN_FRAMES:
                continue
            after_margin = max(min(first + MARGIN_FRAMES, stop), self.rest.lead_in_frames + 1)
            is_open = stop == length
            if is_open and not rules.skips_non_speech and stop - first < OWN_WINDOW_FRAMES:
                return None
            if stop - first >= LONG_PAUSE_FRAMES or (at_end and is_open):
                return after_margin
        return None

    def _take_within_speech(self) -> Window:
        """Cut a full window. If speech goes on, the next one starts a little earlier, so that it hears the seam."""
        whole, rules = self.rest, self.rules
        cut = whole.best_cut(int(rules.max_frames * CUT_FROM), rules.max_frames)
        window = self._take(cut)
        speech_end = int(np.flatnonzero(whole.voice[:cut] >= MAYBE_SPEECH).max(initial=0))
        aim = speech_end - rules.lead_in_frames
        goes_on = (self.rest.voice >= MAYBE_SPEECH).any()
        if not (rules.lead_in_frames and goes_on) or aim - LEAD_IN_SEARCH_FRAMES < cut // 2:
            return window
        first = whole.best_cut(aim - LEAD_IN_SEARCH_FRAMES, aim + LEAD_IN_SEARCH_FRAMES)
        self.rest = replace(whole.part(first, len(whole.voice)), lead_in_frames=cut - first)
        return replace(window, is_continued=True)

    def _take(self, frame_count: int) -> Window:
        window, self.rest = self.rest.split([frame_count])
        return replace(window, samples=window.samples.copy())  # a view would keep the whole buffer
