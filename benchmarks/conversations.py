"""Conversations spliced from the clips of several readers, so that who speaks when is known. They are seeded."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asr import Turn
from asr.audio import SAMPLE_RATE
from benchmarks.audio import samples_of
from serving.manifest import read_manifest

FEWEST_CLIPS = 5
LEVEL_SAMPLES = 320
SILENT_POWER = 10**-3.5  # to the clip's loudest
SHORT_TURN_SECONDS = (0.5, 4.0)

Readers = dict[str, list[np.ndarray]]


@dataclass(frozen=True)
class Conversation:
    samples: np.ndarray
    turns: list[Turn]

    def speaker_at(self, seconds: float) -> str:
        return min(self.turns, key=lambda turn: max(turn.start - seconds, seconds - turn.end)).speaker


def read_readers(manifest: Path) -> Readers:
    """LibriSpeech clips by reader, whose number begins their names, without the silence at their ends."""
    clips = defaultdict(list)
    for row in read_manifest(manifest):
        if (reader := row.audio.name.partition("-")[0]).isdigit():
            clips[reader].append(_trimmed(samples_of(row.audio)))
    return {reader: own for reader, own in sorted(clips.items()) if len(own) >= FEWEST_CLIPS}


def conversation(readers: Readers, speakers: int, turns: int, seed: int, quick: bool = False) -> Conversation:
    """Turns of whole clips, or if `quick`, of fragments from half a second to four. Everyone speaks."""
    generator = np.random.default_rng(seed)
    names = list(generator.choice(list(readers), speakers, replace=False))
    order = list(names)
    while len(order) < turns:
        order.append(generator.choice([name for name in names if name != order[-1]] or names))
    unused = {name: list(generator.permutation(len(readers[name]))) for name in names}
    spoken = []
    for index, name in enumerate(order):
        clip = readers[name][unused[name][order[:index].count(name) % len(unused[name])]]
        spoken.append((str(name), _fragment(clip, generator) if quick else clip))
    return splice(spoken, generator)


def splice(spoken: list[tuple[str, np.ndarray]], generator: np.random.Generator) -> Conversation:
    """Join speakers' clips at one level, with gaps of up to half a second and a faint hiss."""
    parts, turns, position = [], [], 0
    for speaker, clip in spoken:
        gap = np.zeros(int(generator.uniform(0.05, 0.5) * SAMPLE_RATE), np.float32)
        turns.append(Turn(position / SAMPLE_RATE, (position + len(clip)) / SAMPLE_RATE, speaker))
        parts += [0.05 * clip / clip.std(), gap]
        position += len(clip) + len(gap)
    return Conversation(np.concatenate(parts) + 3e-4 * generator.standard_normal(position, np.float32), turns)


def _power(clip: np.ndarray) -> np.ndarray:
    return clip[: len(clip) // LEVEL_SAMPLES * LEVEL_SAMPLES].reshape(-1, LEVEL_SAMPLES).var(axis=1)


def _trimmed(clip: np.ndarray) -> np.ndarray:
    power = _power(clip)
    loud = np.flatnonzero(power > max(SILENT_POWER * power.max(), 4 * np.percentile(power, 2)))
    return clip[loud[0] * LEVEL_SAMPLES : (loud[-1] + 1) * LEVEL_SAMPLES]


def _fragment(clip: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The start or the end of a clip, cut at a quiet moment."""
    direction = generator.choice([1, -1])
    first = int(generator.uniform(*SHORT_TURN_SECONDS) * SAMPLE_RATE / LEVEL_SAMPLES)
    nearby = _power(clip[::direction])[first : first + 15]
    stop = (first + int(nearby.argmin())) * LEVEL_SAMPLES if len(nearby) else len(clip)
    return _trimmed(clip[::direction][:stop][::direction])
