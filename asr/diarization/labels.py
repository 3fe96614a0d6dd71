"""Giving speakers their labels: a known voice's name, a channel's name, or a letter."""

import base64
import itertools
import string
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from asr.core.errors import InputError, OptionError
from asr.core.options import split_known_speaker
from asr.diarization.clustering import Voice
from asr.diarization.diarizer import Diarizer
from asr.diarization.timeline import Diarization
from asr.engine.requests import Priority

# Above the clustering's threshold: a wrong name is worse than a letter.
SAME_AS_KNOWN = 0.45


async def known_voices(diarizer: Diarizer, known_speakers: Sequence[str], priority: Priority) -> dict[str, Voice]:
    """Return the voice of each NAME=CLIP."""
    voices = {}
    for name, clip in map(split_known_speaker, known_speakers):
        try:
            with _as_file(clip) as path:
                voices[name] = await diarizer.voice_in(path, "its clip" if clip.startswith("data:") else clip, priority)
        except InputError as error:  # an option's fault, since it would fail every recording
            raise OptionError(f"the known speaker {name}: {error}", "known_speakers") from error
    return voices


def label_speakers(
    channels: Sequence[Diarization], channel_names: Sequence[str], known: Mapping[str, Voice]
) -> list[list[str]]:
    """Return the labels of each channel's speakers. A channel in which none was found still has one."""
    letters = (each for each in _letters() if each not in known)
    labels = []
    for index, channel in enumerate(channels):
        names = _recognised(channel.voices, known)
        others = [speaker for speaker in range(max(1, len(channel.voices))) if speaker not in names]
        for number, speaker in enumerate(others, 1):
            if not channel_names:
                names[speaker] = next(letters)
            else:
                names[speaker] = channel_names[index] + (f" {number}" if len(others) > 1 else "")
        labels.append([names[speaker] for speaker in sorted(names)])
    return labels


def _recognised(voices: Sequence[Voice], known: Mapping[str, Voice]) -> dict[int, str]:
    """Pair speakers with known voices, the most alike first."""
    pairs = [(voice.likeness(known[name]), speaker, name) for speaker, voice in enumerate(voices) for name in known]
    names: dict[int, str] = {}
    for likeness, speaker, name in sorted(pairs, reverse=True):
        if likeness >= SAME_AS_KNOWN and speaker not in names and name not in names.values():
            names[speaker] = name
    return names


def _letters() -> Iterator[str]:
    """Yield A to Z, then AA, AB and so on."""
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_uppercase, repeat=length))


@contextmanager
def _as_file(clip: str) -> Iterator[Path]:
    if not clip.startswith("data:"):
        yield Path(clip).expanduser()
        return
    with tempfile.TemporaryDirectory(prefix="sayso-") as folder:
        try:
            (path := Path(folder) / "clip").write_bytes(base64.b64decode(clip.partition(",")[2]))
        except ValueError as error:
            raise InputError(f"its data URL is not base64 ({error})") from None
        yield path
