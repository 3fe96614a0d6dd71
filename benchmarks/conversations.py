"""Conversations built from the recordings of single speakers, so that who speaks when is known. They are seeded.

People interrupt, say a word over each other, laugh, turn from the microphone and speak on telephones, amid noises.
The laughter is synthetic, and a voice's recordings come round again when they run out.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage, signal

from asr import Turn, Word
from asr.audio import SAMPLE_RATE
from asr.diarization.segmentation import runs_of
from benchmarks.audio import samples_of
from benchmarks.conditions import Utterance, read_set, telephone, unit_level
from serving.manifest import read_manifest

# No voice is in both sets. A number is a LibriSpeech reader's.
VOICES = {
    "tuning": ("121", "1688", "1993", "3005", "533", "7312", "earnings22-0", "61"),
    "held-out": ("2033", "237", "3331", "4680", "LJ001", "earnings22-1", "1089"),
}
SECONDS = 300
LEVEL_SAMPLES = 320
PAUSE_FRAMES = 6  # of LEVEL_SAMPLES
PAUSE_POWER = 0.01  # to the clip's mean
MEDIAN_TURN_SECONDS = 3.5
CHANCES = {"interruption": 0.25, "aside": 0.25, "laugh": 0.2, "noise": 0.1, "move": 0.15}  # at each turn

Voices = Mapping[str, Sequence[Utterance]]  # each voice's phrases, with the text of the clip that they are from


@dataclass(frozen=True)
class Conversation:
    samples: np.ndarray
    turns: list[Turn]
    texts: list[str]  # by turn: a text that holds its words, among others

    def speaker_of(self, word: Word) -> str:
        """Return who speaks at a word's time. Of two at once, the one whose text has it, and then the longer turn."""

        def claim(turn: Turn, text: str) -> tuple[bool, float, float]:
            shared_seconds = min(word.end, turn.end) - max(word.start, turn.start)
            return shared_seconds > 0 and _words(word.word) <= _words(text), shared_seconds, turn.end - turn.start

        return max(zip(self.turns, self.texts, strict=True), key=lambda pair: claim(*pair))[0].speaker


def read_voices(speech: Path, names: Sequence[str]) -> Voices:
    clips = defaultdict(list)
    for name in filter(str.isdigit, names):
        clips[name] += read_set(speech / "short.jsonl", f"{name}-*")
    for row in read_manifest(speech / "long.jsonl"):
        corpus, name, *_ = row.audio.stem.split("-")
        segments = row.fields["segments"]
        speakers = [f"{corpus}-{index}" if corpus == "earnings22" else name for index in range(len(segments))]
        if {*speakers} & {*names}:
            samples = samples_of(row.audio)
            for speaker, segment in zip(speakers, segments, strict=True):
                first, stop = (round(segment[edge] * SAMPLE_RATE) for edge in ("start", "end"))
                clips[speaker].append(Utterance(samples[first:stop], segment["text"]))
    return {name: [phrase for clip in clips[name] for phrase in _phrases(clip)] for name in names}


def conversations(speech: Path, part: str, count: int) -> Iterator[Conversation]:
    """Yield conversations of two to six people: all on telephones, none, or every second one."""
    voices = read_voices(speech, VOICES[part])
    noises = read_set(speech / "nonspeech.jsonl")
    for index in range(count):
        random = np.random.default_rng([list(VOICES).index(part), index])
        names = random.choice(list(voices), 2 + index % 5, replace=False).tolist()
        on_telephones = (names, [], names[::2])[index % 3]
        yield conversation({name: voices[name] for name in names}, on_telephones, noises, random)


def conversation(
    voices: Voices, on_telephones: Sequence[str], noises: Sequence[Utterance], random: np.random.Generator
) -> Conversation:
    """Return at least five minutes, in which some speak much more than others."""
    people = [_Person(name, phrases, random) for name, phrases in voices.items()]
    tracks = {person.name: np.zeros((SECONDS + 60) * SAMPLE_RATE, np.float32) for person in people}
    background = np.zeros((SECONDS + 60) * SAMPLE_RATE, np.float32)
    turns, texts, now, speaker = [], [], 0.5, people[0]

    def happens(event: str) -> bool:
        return random.random() < CHANCES[event]

    def other_than(person: _Person) -> _Person:
        others = [each for each in people if each is not person]
        weights = np.array([each.eagerness for each in others])
        return others[random.choice(len(others), p=weights / weights.sum())]

    def say(person: _Person, start: float, speech: Utterance) -> float:
        turns.append(Turn(start, _add(tracks[person.name], start, person.heard(speech.samples)), person.name))
        texts.append(speech.text)
        return turns[-1].end

    while now < SECONDS:
        speaker = people[len(turns)] if len(turns) < len(people) else other_than(speaker)
        speaker.is_turned_away ^= happens("move") or (speaker.is_turned_away and happens("move"))
        wanted_seconds = min(25, speaker.eagerness * random.lognormal(np.log(MEDIAN_TURN_SECONDS), 0.8))
        start, now = now, say(speaker, now, speaker.speech(wanted_seconds))
        if now - start > 4 and len(turns) >= len(people) and happens("aside"):
            listener = other_than(speaker)
            say(listener, random.uniform(start + 1, now - 2), listener.aside())
        if happens("laugh"):
            laugher = people[random.integers(len(people))]
            now = _add(tracks[laugher.name], now + 0.1, laugher.heard(laugher.laugh()))
        if happens("noise"):
            noise = noises[random.integers(len(noises))].samples[: round(random.uniform(1, 4) * SAMPLE_RATE)]
            _add(background, now, 0.3 * unit_level(noise))
        now += -min(random.uniform(0.1, 0.8), (now - start) / 3) if happens("interruption") else random.uniform(0, 0.8)

    background += 10 ** (-random.uniform(22, 35) / 20) * unit_level(_hum(len(background), random))
    is_all_telephones = len(on_telephones) == len(people)
    line = sum(tracks.pop(name) for name in on_telephones) + (background if is_all_telephones else 0)
    mixed = sum(tracks.values()) + (0 if is_all_telephones else background)
    if on_telephones:
        mixed = mixed + line.std() * unit_level(telephone(line))
    mixed = mixed[: round((max(turn.end for turn in turns) + 1) * SAMPLE_RATE)]
    return Conversation((0.9 * mixed / np.abs(mixed).max()).astype(np.float32), turns, texts)


class _Person:
    """Turned away, they sound duller, further off and higher in pitch."""

    def __init__(self, name: str, phrases: Sequence[Utterance], random: np.random.Generator) -> None:
        self.name, self.eagerness, self.is_turned_away = name, random.uniform(0.6, 1.6), False
        self._all_phrases, self._random = phrases, random
        self._phrases = itertools.islice(itertools.cycle(phrases), int(random.integers(len(phrases))), None)
        decay = 10 ** (-3 * np.linspace(0, 1, round(random.uniform(0.3, 0.6) * SAMPLE_RATE)))
        echoes = random.standard_normal(len(decay)) * decay
        self._room = np.concatenate([[1], 0.7 * echoes / np.linalg.norm(echoes)])

    def speech(self, least_seconds: float) -> Utterance:
        said = [next(self._phrases)]
        while sum(len(each.samples) for each in said) < least_seconds * SAMPLE_RATE:
            said.append(next(self._phrases))
        pauses = [round(self._random.uniform(0.1, 0.5) * SAMPLE_RATE) for _ in said[1:]]
        parts = [np.pad(each.samples, (pause, 0)) for each, pause in zip(said, [0, *pauses], strict=True)]
        return Utterance(np.concatenate(parts), " ".join(each.text for each in said))

    def aside(self) -> Utterance:
        """Return one of the shortest phrases."""
        phrase = sorted(self._all_phrases, key=lambda each: len(each.samples))[self._random.integers(4)]
        return Utterance(0.7 * phrase.samples[:SAMPLE_RATE], phrase.text)

    def laugh(self) -> np.ndarray:
        """Return breathy bursts of one of their vowels, high and falling."""
        phrase = self._all_phrases[self._random.integers(len(self._all_phrases))].samples
        peak = int(_power(phrase).argmax()) * LEVEL_SAMPLES
        vowel, bursts = phrase[max(0, peak - 1400) : peak + 1400], []
        for percent in np.linspace(self._random.uniform(130, 170), 115, self._random.integers(4, 10)):
            burst = unit_level(signal.resample_poly(vowel, 100, round(percent)))
            burst = (burst + 0.3 * unit_level(_hum(len(burst), self._random))) * np.hanning(len(burst))
            bursts.append(np.pad(burst, (0, self._random.integers(600, 1400))))
        return 1.5 * np.concatenate(bursts)

    def heard(self, samples: np.ndarray) -> np.ndarray:
        """Return it with a level that drifts, and a pitch and pace that differ a little from turn to turn."""
        percent = self._random.integers(98, 103) + 4 * self.is_turned_away
        samples = signal.resample_poly(samples, 100, percent)
        if self.is_turned_away:
            far = signal.lfilter([1], [1, -0.6], signal.fftconvolve(samples, self._room)[: len(samples)])
            samples = 0.6 * samples.std() * unit_level(far)
        return samples * 10 ** (np.linspace(*self._random.uniform(-7, 5, 2), len(samples)) / 20)


def _add(track: np.ndarray, start: float, sound: np.ndarray) -> float:
    """Mix a sound into a track, and return when it ends."""
    first = round(start * SAMPLE_RATE)
    track[first : first + len(sound)] += sound
    return start + len(sound) / SAMPLE_RATE


def _hum(length: int, random: np.random.Generator) -> np.ndarray:
    return signal.lfilter([1], [1, -0.8], random.standard_normal(length, np.float32))


def _power(clip: np.ndarray) -> np.ndarray:
    return clip[: len(clip) // LEVEL_SAMPLES * LEVEL_SAMPLES].reshape(-1, LEVEL_SAMPLES).var(axis=1)


def _phrases(clip: Utterance) -> Iterator[Utterance]:
    """Yield the stretches between a clip's pauses, at unit level."""
    samples = unit_level(clip.samples)
    power = _power(samples)
    is_loud = power > max(PAUSE_POWER, 3 * np.percentile(power, 5))
    is_spoken = ndimage.binary_dilation(ndimage.binary_closing(is_loud, np.ones(2 * PAUSE_FRAMES)), iterations=2)
    for first, stop in runs_of(is_spoken):
        if is_spoken[first] and stop - first > 2 * PAUSE_FRAMES and power[first:stop].max() > 0.3:
            yield Utterance(samples[first * LEVEL_SAMPLES : stop * LEVEL_SAMPLES], clip.text)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w']+", text.lower()))
