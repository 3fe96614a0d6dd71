"""Cutting live audio into turns, by voice activity or by commits."""

import asyncio
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.audio.window import CLEAR_VOICE, FRAME_SAMPLES, FRAME_SECONDS, Window, frames
from asr.live.interface import LiveSettings
from asr.pipeline.plan import Plan

ONSET_FRAMES = 3  # speech must last this long to open a turn, which a click does not
HYSTERESIS = 0.7  # once started, speech goes on down to this share of the threshold
CERTAIN_FRAMES = frames(0.6)  # of unbroken clear voice: that is speech, with no need to ask the model

# Levels are the RMS of a frame, in decibels below full scale.
PEAK_FRAMES = frames(0.25)  # a voice is as loud as its nearest vowel
CALLER_FRAMES = frames(10)  # of clear voice, by which the caller's level is known
LEAST_CALLER_FRAMES = frames(0.4)
CALLER_PERCENTILE = 95
CALLER_MEMORY_FRAMES = frames(60)  # after so long without a word, the caller may have moved away
MARGIN_DECIBELS = 10.0  # below the caller, at a threshold of 1. At 0.5 it is twice this
SILENT_DECIBELS = -90.0  # the quietest voice at a threshold of 0
FLOOR_RISE_DECIBELS = 60.0  # of that, up to a threshold of 1
LEVEL_HYSTERESIS_DECIBELS = 5.0


@dataclass(eq=False)
class Turn:
    number: int
    plan: Plan
    settings: LiveSettings
    window: Window  # the audio that is still needed
    start: float = 0.0
    end: float = 0.0  # once it is closed
    is_open: bool = False  # it has begun, and takes audio
    is_detected: bool = False  # voice activity opened it
    is_speech: bool = False  # for certain. Voice activity alone also takes some music and ticking for speech
    is_committed: bool = False  # by the caller, who then expects a transcript, if only an empty one
    is_cleared: bool = False
    closed: asyncio.Event = field(default_factory=asyncio.Event)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def append(self, samples: np.ndarray, voice: np.ndarray) -> None:
        old = self.window
        self.window = Window(old.start, np.concatenate([old.samples, samples]), np.concatenate([old.voice, voice]))
        self.changed.set()

    def drop(self, frame_count: int) -> None:
        """Let go of the first frames."""
        self.window = self.window.part(max(0, frame_count), len(self.window.voice))


class BackgroundGate:
    """Tells the caller's voice from those that are much quieter."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=PEAK_FRAMES)
        self._caller_levels: deque[float] = deque(maxlen=CALLER_FRAMES)
        self._caller = -np.inf
        self._frames_since_caller = 0

    def passes(self, frame: np.ndarray, voice: float, threshold: float, is_in_a_turn: bool) -> bool:
        self._recent.append(level := 20 * float(np.log10(max(frame.std(), 1e-9))))
        least = max(
            SILENT_DECIBELS + FLOOR_RISE_DECIBELS * threshold, self._caller - MARGIN_DECIBELS / max(threshold, 1e-3)
        )
        is_loud = max(self._recent) >= least - LEVEL_HYSTERESIS_DECIBELS * is_in_a_turn
        self._frames_since_caller += 1
        if is_in_a_turn and is_loud and voice >= CLEAR_VOICE:
            self._note_caller(level)
        elif not is_in_a_turn and self._caller == -np.inf:
            self._caller_levels.clear()  # scraps of music are not to add up to a caller
        elif self._frames_since_caller > CALLER_MEMORY_FRAMES:
            self._caller = -np.inf
        return is_loud

    def _note_caller(self, level: float) -> None:
        self._caller_levels.append(level)
        self._frames_since_caller = 0
        if len(self._caller_levels) >= LEAST_CALLER_FRAMES:
            self._caller = sorted(self._caller_levels)[len(self._caller_levels) * CALLER_PERCENTILE // 100]


class TurnCutter:
    """Adds audio to `current`, and puts each turn into `turns` as it opens. How the audio is split does not matter."""

    def __init__(self, plan: Plan, settings: LiveSettings) -> None:
        self.turns: deque[Turn] = deque()
        self.current = Turn(0, plan, settings, _empty_window(0))
        self.previous: Turn | None = None
        self._sample_count = 0
        self._gate = BackgroundGate()
        self._contrary_frames = 0  # in a row: of speech outside a turn, or of silence within one
        self._clear_frames = 0  # in a row

    def add(self, samples: np.ndarray, voice: np.ndarray) -> None:
        """Take samples with their voice activity. Only just before `close` may the last frame be incomplete."""
        if not self.current.settings.detect_turns:
            self._append(samples, voice)
            if len(samples) and not self.current.is_open:
                self.open(is_detected=False)
            return
        for index, probability in enumerate(voice.tolist()):
            frame = samples[index * FRAME_SAMPLES : (index + 1) * FRAME_SAMPLES]
            self._append(frame, voice[index : index + 1])
            self._follow(self._is_speech(frame, probability), probability)

    def open(self, is_detected: bool) -> None:
        turn = self.current
        turn.is_open, turn.is_detected, turn.start = True, is_detected, turn.window.start
        self._contrary_frames = self._clear_frames = 0
        self.turns.append(turn)

    def close(self) -> None:
        turn = self.previous = self.current
        turn.is_open, turn.end = False, self._sample_count / SAMPLE_RATE
        turn.closed.set()
        turn.changed.set()
        self.current = Turn(turn.number + 1, turn.plan, turn.settings, _empty_window(self._sample_count))
        self._contrary_frames = 0

    def _append(self, samples: np.ndarray, voice: np.ndarray) -> None:
        self.current.append(samples, voice)
        self._sample_count += len(samples)

    def _is_speech(self, frame: np.ndarray, probability: float) -> bool:
        settings, is_open = self.current.settings, self.current.is_open
        is_loud = not settings.ignore_background or self._gate.passes(frame, probability, settings.threshold, is_open)
        return is_loud and probability >= settings.threshold * (HYSTERESIS if is_open else 1)

    def _follow(self, is_speech: bool, probability: float) -> None:
        turn = self.current
        self._contrary_frames = self._contrary_frames + 1 if is_speech != turn.is_open else 0
        if not turn.is_open:
            turn.drop(len(turn.window.voice) - self._contrary_frames - frames(turn.settings.prefix_seconds))
            if self._contrary_frames >= ONSET_FRAMES:
                self.open(is_detected=True)
            return
        self._clear_frames = self._clear_frames + 1 if probability >= CLEAR_VOICE else 0
        turn.is_speech |= self._clear_frames >= CERTAIN_FRAMES
        if self._contrary_frames * FRAME_SECONDS > turn.settings.silence_seconds:
            self.close()


def _empty_window(start_sample: int) -> Window:
    return Window(start_sample / SAMPLE_RATE, np.zeros(0, np.float32), np.zeros(0, np.float32))
