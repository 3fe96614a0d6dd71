"""Hard recordings made from clean ones: noise, music, other voices, a telephone line, a hall, and long splices.

Everything is seeded, so that two runs hear the same audio.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import signal

from asr.audio import SAMPLE_RATE
from benchmarks.audio import samples_of
from serving.manifest import read_manifest

SPLICE_CLIPS = 34
BABBLE_VOICES = 4
HALL_DECAY_SECONDS = 1.5  # to fall by 60 dB
HISS_LEVEL = 0.001


@dataclass(frozen=True)
class Utterance:
    samples: np.ndarray
    text: str
    language: str | None = None


def read_set(manifest: Path, pattern: str = "*") -> list[Utterance]:
    """The rows whose file names match `pattern`, decoded."""
    utterances = []
    for row in read_manifest(manifest, required=("audio",)):
        if not Path(row.audio).match(pattern):
            continue
        utterances.append(Utterance(samples_of(row.audio), row.fields.get("text") or "", row.fields.get("language")))
    return utterances


def join(utterances: Sequence[Utterance]) -> Utterance:
    return Utterance(np.concatenate([each.samples for each in utterances]), " ".join(each.text for each in utterances))


def spliced(clips: Sequence[Utterance]) -> list[Utterance]:
    """Long files made of short clips, each brought to one level."""
    levelled = [Utterance(0.05 * unit_level(clip.samples), clip.text) for clip in clips]
    return [join(levelled[first : first + SPLICE_CLIPS]) for first in range(0, len(clips), SPLICE_CLIPS)]


def with_lead_in(files: Sequence[Utterance], clips: Sequence[Utterance], seconds: float) -> list[Utterance]:
    """Each file after the clip whose length is nearest to `seconds`, which moves its cuts. Silence would not."""
    lead_in = min(clips, key=lambda clip: abs(len(clip.samples) - seconds * SAMPLE_RATE))
    return [join([lead_in, file]) for file in files]


def in_hiss(word: Utterance, seed: int) -> Utterance:
    padded = np.pad(word.samples, SAMPLE_RATE // 2)
    return Utterance(padded + HISS_LEVEL * np.random.default_rng(seed).standard_normal(len(padded)), word.text)


def degraded(
    clips: Sequence[Utterance], voices: Sequence[Utterance], music: Sequence[Utterance]
) -> dict[str, list[Utterance]]:
    """Every clip under each condition. Added sound lies 0 to 5 dB below the speech."""
    random = np.random.default_rng(0)

    def excerpt(sources: Sequence[Utterance], length: int) -> np.ndarray:
        samples = sources[random.integers(len(sources))].samples
        return unit_level(np.resize(np.roll(samples, random.integers(len(samples))), length))

    def under(sound: Callable[[int], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
        return lambda speech: speech + unit_level(sound(len(speech))) * 10 ** (-random.uniform(0, 5) / 20)

    conditions = {
        "noise": under(lambda length: signal.lfilter([1], [1, -0.7], random.standard_normal(length))),
        "music": under(lambda length: excerpt(music, length)),
        "voices": under(lambda length: sum(excerpt(voices, length) for _ in range(BABBLE_VOICES))),
        "telephone": telephone,
        "hall": lambda speech: hall(speech, random),
    }
    return {
        name: [Utterance(0.05 * unit_level(degrade(unit_level(clip.samples))), clip.text) for clip in clips]
        for name, degrade in conditions.items()
    }


def telephone(speech: np.ndarray) -> np.ndarray:
    """300 to 3400 Hz at 8 kHz, through 8-bit mu-law."""
    band = signal.sosfilt(signal.butter(4, [300, 3400], "bandpass", fs=SAMPLE_RATE, output="sos"), speech)
    narrow = signal.resample_poly(band, 1, 2)
    narrow /= np.abs(narrow).max()
    codes = np.round(127 * np.sign(narrow) * np.log1p(255 * np.abs(narrow)) / np.log(256))
    return signal.resample_poly(np.sign(codes) * (256 ** (np.abs(codes) / 127) - 1) / 255, 2, 1)


def hall(speech: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The direct sound, and a reverberation of the same power."""
    decay = 10 ** (-3 * np.linspace(0, 1, int(HALL_DECAY_SECONDS * SAMPLE_RATE)))
    response = random.standard_normal(len(decay)) * decay
    response /= np.linalg.norm(response)
    response[0] = 1
    return signal.fftconvolve(speech, response)[: len(speech) + SAMPLE_RATE // 2]


def unit_level(samples: np.ndarray) -> np.ndarray:
    return samples / max(samples.std(), 1e-9)
