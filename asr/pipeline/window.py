"""A stretch of audio that the model hears at once, and where in it there is speech."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from asr.audio import SAMPLE_RATE, VoiceDetector

FRAME_SAMPLES = VoiceDetector.FRAME_SAMPLES
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE

MAYBE_SPEECH = 0.25  # enough to keep audio: losing a word costs more than decoding a noise
SPEECH = 0.5  # enough to expect words
CLEAR_VOICE = 0.9  # most of speech reaches this; music and noise seldom do
ONSET_FRAMES = 8  # how long speech may take to become clear, and to fade
SHORTEST_PAUSE_FRAMES = 4
CLEAR_PAUSE_FRAMES = 20  # a longer pause is no better to cut at


def frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


def runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


@dataclass(frozen=True)
class Window:
    """Its methods take and give seconds from the window's own start."""

    start: float  # on the recording's clock
    samples: np.ndarray
    voice: np.ndarray  # the probability of speech in each frame

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    def part(self, first_frame: int, stop_frame: int) -> "Window":
        samples = self.samples[first_frame * FRAME_SAMPLES : stop_frame * FRAME_SAMPLES]
        return Window(self.start + first_frame * FRAME_SECONDS, samples, self.voice[first_frame:stop_frame])

    def split(self, cut_frames: list[int]) -> list["Window"]:
        return [self.part(*bounds) for bounds in pairwise([0, *cut_frames, len(self.voice)])]

    def speech_seconds(self, start: float = 0, end: float | None = None, threshold: float = SPEECH) -> float:
        voice = self.voice[frames(max(0, start)) : None if end is None else frames(end)]
        return int(np.count_nonzero(voice >= threshold)) * FRAME_SECONDS

    def clear_seconds(self, start: float = 0, end: float | None = None) -> float:
        return self.speech_seconds(start, end, CLEAR_VOICE)

    def speech_within(self, start: float, end: float) -> tuple[float, float]:
        """The interval without the pauses or music at its edges. One that is all pause stays as it is."""
        first = frames(start)
        voice = self.voice[first : frames(end)]
        spoken, clear = (np.flatnonzero(voice >= threshold) + first for threshold in (MAYBE_SPEECH, CLEAR_VOICE))
        if len(clear):
            spoken = spoken[(spoken >= clear[0] - ONSET_FRAMES) & (spoken <= clear[-1] + ONSET_FRAMES)]
        if not len(spoken):
            return start, end
        return max(start, int(spoken[0] - 1) * FRAME_SECONDS), min(end, int(spoken[-1] + 1) * FRAME_SECONDS)

    def pauses(
        self, shortest_frames: int = SHORTEST_PAUSE_FRAMES, below: float = MAYBE_SPEECH
    ) -> list[tuple[int, int]]:
        return [(first, stop) for first, stop in runs(self.voice < below) if stop - first >= shortest_frames]

    def pause_near(self, seconds: float, reach_frames: int) -> int:
        """The nearest frame that is not speech, if there is one within reach, or else the frame at that time."""
        frame = frames(seconds)
        first = max(1, frame - reach_frames)
        quiet = np.flatnonzero(self.voice[first : frame + reach_frames] < SPEECH) + first
        return int(quiet[np.abs(quiet - frame).argmin()]) if len(quiet) else frame

    def best_cut(self, first_frame: int, stop_frame: int) -> int:
        """The frame in this range at which a cut is least likely to harm a word."""
        stretch = self.part(first_frame, stop_frame)
        if pauses := stretch.pauses():
            first, stop = max(pauses, key=lambda pause: (min(pause[1] - pause[0], CLEAR_PAUSE_FRAMES), pause[0]))
            return first_frame + (first + stop) // 2
        # The quietest tenth of a second: longer than the silence inside a stop consonant.
        whole = len(stretch.samples) // FRAME_SAMPLES
        power = np.square(stretch.samples[: whole * FRAME_SAMPLES]).reshape(whole, FRAME_SAMPLES).mean(axis=1)
        return first_frame + 2 + int(np.convolve(power, [1, 2, 2, 1], "valid").argmin())
