"""Cutting a stream of audio into windows at its pauses, and leaving out the long ones."""

from collections.abc import Iterator

import numpy as np

from asr.audio import Recording, VoiceDetector
from asr.pipeline.window import FRAME_SAMPLES, MAYBE_SPEECH, Window, frames

MARGIN_FRAMES = frames(0.5)  # kept on both sides of speech, for soft beginnings and endings
LONG_PAUSE_FRAMES = frames(2.5)  # ends a window
UTTERANCE_PAUSE_FRAMES = frames(0.15)  # ends a window when each utterance is to have its own
SHORTEST_UTTERANCE_FRAMES = frames(1.5)
CUT_FROM = 0.6  # a full window is cut somewhere after this share of its length


def cut_windows(
    recording: Recording, start: float, max_samples: int, vad: bool, by_utterance: bool
) -> Iterator[list[Window]]:
    """The windows that each block completes, which may be none. Without `vad`, everything counts as speech."""
    detector = VoiceDetector()
    cutter = Cutter(start, max_samples // FRAME_SAMPLES, by_utterance)
    for block in recording.blocks():
        padded = np.pad(block, (0, -len(block) % FRAME_SAMPLES))  # only the last block can need it
        yield cutter.add(block, detector.probabilities(padded) if vad else np.ones(len(padded) // FRAME_SAMPLES))
    yield cutter.finish()


class Cutter:
    def __init__(self, start: float, max_frames: int, by_utterance: bool) -> None:
        self.rest = Window(start, np.zeros(0, np.float32), np.zeros(0, np.float32))
        self.max_frames = max_frames
        self.by_utterance = by_utterance

    def add(self, samples: np.ndarray, voice: np.ndarray) -> list[Window]:
        rest = self.rest
        self.rest = Window(rest.start, np.concatenate([rest.samples, samples]), np.concatenate([rest.voice, voice]))
        return list(self._windows(at_end=False))

    def finish(self) -> list[Window]:
        return list(self._windows(at_end=True))

    def _windows(self, at_end: bool) -> Iterator[Window]:
        while self._skip_to_speech() and (stop := self._window_stop(at_end)):
            window, self.rest = self.rest.split([stop])
            yield Window(window.start, window.samples.copy(), window.voice)  # a view would keep the whole buffer

    def _skip_to_speech(self) -> bool:
        spoken = np.flatnonzero(self.rest.voice >= MAYBE_SPEECH)
        first = int(spoken[0]) if len(spoken) else len(self.rest.voice)
        _, self.rest = self.rest.split([max(0, first - MARGIN_FRAMES)])
        return len(spoken) > 0

    def _window_stop(self, at_end: bool) -> int | None:
        """None if that depends on audio still to come."""
        length = len(self.rest.voice)
        for first, stop in self.rest.pauses():
            if not 0 < first <= self.max_frames - MARGIN_FRAMES:
                continue
            if stop - first >= LONG_PAUSE_FRAMES or (at_end and stop == length):
                return min(first + MARGIN_FRAMES, stop)
            if self.by_utterance and stop - first >= UTTERANCE_PAUSE_FRAMES and first >= SHORTEST_UTTERANCE_FRAMES:
                return min(first + MARGIN_FRAMES, (first + stop) // 2) if stop < length else None
        if length > self.max_frames:
            return self.rest.best_cut(int(self.max_frames * CUT_FROM), self.max_frames)
        return length if at_end else None
