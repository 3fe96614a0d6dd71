"""A stretch of audio that the model hears at once, and where in it there is speech."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from asr.audio.resampler import SAMPLE_RATE
from asr.audio.voice import VoiceDetector

FRAME_SAMPLES = VoiceDetector.FRAME_SAMPLES
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE

MAYBE_SPEECH = 0.25  # enough to keep audio: losing a word costs more than decoding a noise
SPEECH = 0.5  # enough to expect words
CLEAR_VOICE = 0.9  # most of speech reaches this; music and noise seldom do
ONSET_FRAMES = 8  # how long speech may take to become clear, and to fade
SHORTEST_PAUSE_FRAMES = 4
CLEAR_PAUSE_FRAMES = 20  # a longer pause is no better to cut at
FRESH_FRAMES = 32
# Ratios of power.
STEADY = 2.5  # the loudest frames to the noise floor. Speech rises further, even under noise of its own level
BETWEEN_WORDS = 1e-3  # a frame to the window's loudest
INAUDIBLE = 1e-5  # likewise


def frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


def runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """Return the start and stop of each run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


@dataclass(frozen=True)
class Window:
    """Its methods take and give seconds from the window's own start."""

    start: float  # on the recording's clock
    samples: np.ndarray
    voice: np.ndarray  # the probability of speech in each frame
    lead_in_frames: int = 0  # at its start, which the window before has heard too
    is_continued: bool = False  # the next window has such a lead-in

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def end(self) -> float:
        return self.start + self.seconds

    @property
    def lead_in_seconds(self) -> float:
        return self.lead_in_frames * FRAME_SECONDS

    @cached_property
    def power(self) -> np.ndarray:
        """[frames]"""
        padded = np.pad(self.samples, (0, len(self.voice) * FRAME_SAMPLES - len(self.samples)))
        return padded.reshape(-1, FRAME_SAMPLES).var(axis=1)

    def part(self, first_frame: int, stop_frame: int) -> "Window":
        samples = self.samples[first_frame * FRAME_SAMPLES : stop_frame * FRAME_SAMPLES]
        voice = self.voice[first_frame:stop_frame]
        lead_in_frames = min(max(0, self.lead_in_frames - first_frame), len(voice))
        is_continued = self.is_continued and stop_frame >= len(self.voice)
        return Window(self.start + first_frame * FRAME_SECONDS, samples, voice, lead_in_frames, is_continued)

    def split(self, cut_frames: list[int]) -> list["Window"]:
        return [self.part(*bounds) for bounds in pairwise([0, *cut_frames, len(self.voice)])]

    def remeasured(self) -> "Window":
        """Return the window with its voice activity measured afresh every second, and none between its words.

        The detector gets used to what is said again and again, until it hardly hears it.
        """
        padded = np.pad(self.samples, (0, len(self.voice) * FRAME_SAMPLES - len(self.samples)))
        seconds = np.split(padded, range(0, len(padded), FRESH_FRAMES * FRAME_SAMPLES)[1:])
        voice = np.maximum(self.voice, np.concatenate([VoiceDetector().probabilities(each) for each in seconds]))
        return replace(self, voice=np.where(self.power < BETWEEN_WORDS * self.power.max(), 0, voice))

    def speech_seconds(self, start: float = 0, end: float | None = None, threshold: float = SPEECH) -> float:
        voice = self.voice[frames(max(0, start)) : None if end is None else frames(end)]
        return int(np.count_nonzero(voice >= threshold)) * FRAME_SECONDS

    def clear_seconds(self, start: float = 0, end: float | None = None) -> float:
        return self.speech_seconds(start, end, CLEAR_VOICE)

    def is_steady(self, start: float = 0, end: float | None = None) -> bool:
        """Whether the level here stays at the noise floor. It is a sign of no speech that needs no model."""
        power = self.power[frames(max(0, start)) : None if end is None else frames(end)]
        floor = max(STEADY * np.percentile(self.power, 10), INAUDIBLE * self.power.max())
        return not len(power) or bool(np.convolve(power, np.ones(3) / 3).max() <= floor)

    def speech_within(self, start: float, end: float) -> tuple[float, float]:
        """Return the interval without the pauses or music at its edges. One that is all pause stays as it is."""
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
        """Return the nearest frame that is not speech, if there is one within reach, or else the frame at that time."""
        frame = frames(seconds)
        first = max(1, frame - reach_frames)
        quiet = np.flatnonzero(self.voice[first : frame + reach_frames] < SPEECH) + first
        return int(quiet[np.abs(quiet - frame).argmin()]) if len(quiet) else frame

    def best_cut(self, first_frame: int, stop_frame: int) -> int:
        """Return the frame in this range at which a cut is least likely to harm a word."""
        stretch = self.part(first_frame, stop_frame)
        if pauses := stretch.pauses():
            first, stop = max(pauses, key=lambda pause: (min(pause[1] - pause[0], CLEAR_PAUSE_FRAMES), pause[0]))
            return first_frame + (first + stop) // 2
        # The quietest tenth of a second: longer than the silence inside a stop consonant.
        return first_frame + 2 + int(np.convolve(stretch.power, [1, 2, 2, 1], "valid").argmin())
