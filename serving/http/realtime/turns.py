"""Cutting live audio into turns, and a long turn into parts. Positions count samples since the connection opened."""

from dataclasses import dataclass

import numpy as np

from asr import SAMPLE_RATE, VoiceDetector
from serving.http.realtime.config import ServerVad

FRAME_SAMPLES = VoiceDetector.FRAME_SAMPLES
SAMPLES_PER_MS = SAMPLE_RATE // 1000
ONSET_SAMPLES = 3 * FRAME_SAMPLES  # speech must last this long to start a turn, which a click does not
HYSTERESIS = 0.7  # once started, speech goes on down to this share of the threshold
SPOKEN_PART_SAMPLES = 6 * SAMPLE_RATE
MANUAL_PART_SAMPLES = 30 * SAMPLE_RATE  # a shorter turn is heard whole, so its text is that of the same file
DIP_FRAMES = 6  # longer than the silence inside a stop consonant


@dataclass(frozen=True)
class SpeechStarted:
    ms: int


@dataclass(frozen=True)
class SpeechStopped:
    ms: int


@dataclass(frozen=True)
class Part:
    samples: np.ndarray
    ends_turn: bool


LiveEvent = SpeechStarted | SpeechStopped | Part


class TurnCutter:
    """With `vad`, silence ends a turn. Without it, only `commit` does. Not for two threads at once."""

    def __init__(self, vad: ServerVad | None) -> None:
        self.vad = vad
        self.follows_automatic_commit = False  # and nobody has spoken since
        self._detector = VoiceDetector()
        self._samples = np.zeros(0, np.float32)  # not yet passed on
        self._first = 0  # the position of those
        self._judged = 0  # how far voice activity has got
        self._run_samples = 0  # how long it has disagreed with `_is_speaking`
        self._is_speaking = self._has_parts = False

    @property
    def is_empty(self) -> bool:
        return not (len(self._samples) or self._has_parts)

    @property
    def is_in_a_turn(self) -> bool:
        return self._is_speaking if self.vad else not self.is_empty

    def add(self, samples: np.ndarray) -> list[LiveEvent]:
        self._samples = np.concatenate([self._samples, samples])
        if self.vad is None:
            self.follows_automatic_commit = self._is_speaking = False
            return [self._cut_part(MANUAL_PART_SAMPLES)] if len(self._samples) > MANUAL_PART_SAMPLES else []
        self._judged = max(self._judged, self._first)
        fresh = self._samples[self._judged - self._first :]
        probabilities = self._detector.probabilities(fresh[: len(fresh) - len(fresh) % FRAME_SAMPLES])
        events: list[LiveEvent] = []
        for probability in probabilities.tolist():
            self._judged += FRAME_SAMPLES
            judge = self._await_silence if self._is_speaking else self._await_speech
            events += judge(probability, self.vad)
        return events

    def commit(self) -> list[LiveEvent]:
        return self._end_turn(self._first + len(self._samples))

    def clear(self) -> None:
        self.commit()

    def _await_speech(self, probability: float, vad: ServerVad) -> list[LiveEvent]:
        self._run_samples = self._run_samples + FRAME_SAMPLES if probability >= vad.threshold else 0
        self._take_until(self._judged - self._run_samples - vad.prefix_padding_ms * SAMPLES_PER_MS)
        if self._run_samples < ONSET_SAMPLES:
            return []
        self._is_speaking, self._run_samples, self.follows_automatic_commit = True, 0, False
        return [SpeechStarted(self._first // SAMPLES_PER_MS)]

    def _await_silence(self, probability: float, vad: ServerVad) -> list[LiveEvent]:
        self._run_samples = self._run_samples + FRAME_SAMPLES if probability < vad.threshold * HYSTERESIS else 0
        if self._run_samples > vad.silence_duration_ms * SAMPLES_PER_MS:
            self.follows_automatic_commit = True
            return self._end_turn(self._judged)
        return [self._cut_part(SPOKEN_PART_SAMPLES)] if self._judged - self._first >= SPOKEN_PART_SAMPLES else []

    def _end_turn(self, position: int) -> list[LiveEvent]:
        stopped = [SpeechStopped(position // SAMPLES_PER_MS)] if self._is_speaking else []
        self._is_speaking, self._has_parts, self._run_samples = False, False, 0
        return [*stopped, Part(self._take_until(position), ends_turn=True)]

    def _cut_part(self, most_samples: int) -> Part:
        """Cut off a part, at the quietest point in the later half."""
        self._has_parts = True
        first, frame_count = most_samples // 2, most_samples // 2 // FRAME_SAMPLES
        frames = self._samples[first : first + frame_count * FRAME_SAMPLES].reshape(frame_count, FRAME_SAMPLES)
        dip = int(np.convolve(frames.std(axis=1), np.ones(DIP_FRAMES), "valid").argmin()) + DIP_FRAMES // 2
        return Part(self._take_until(self._first + first + dip * FRAME_SAMPLES), ends_turn=False)

    def _take_until(self, position: int) -> np.ndarray:
        count = max(0, position - self._first)
        taken, self._samples, self._first = self._samples[:count].copy(), self._samples[count:], self._first + count
        return taken
