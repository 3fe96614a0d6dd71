"""What is told of a file before it is transcribed: its header, and whether each speaker has a channel."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr.audio.channels import SPAN_SAMPLES
from asr.audio.media import MediaFile
from asr.audio.recording import Recording

HEARD_SECONDS = 600.0
HEARD_CHANNELS = 16
# Ratios of power.
AUDIBLE = 0.01  # a span to the loudest
DOMINANT = 10  # a channel to the next loudest


class AudioHeader(NamedTuple):
    channels: int
    expected_seconds: float | None  # the header's claim
    exceeds_limit: bool


def read_header(path: Path, name: str, track: int | None = None, limit_seconds: float | None = None) -> AudioHeader:
    """Return a track's header, and whether it has audio after `limit_seconds`, whatever the header claims."""
    with closing(MediaFile(path, name, track)) as media:
        exceeds_limit = limit_seconds is not None and media.has_audio_after(limit_seconds)
        return AudioHeader(media.channels, media.expected_seconds, exceeds_limit)


def has_speaker_channels(path: Path, name: str, track: int | None, channels: int) -> bool:
    """Whether the channels take turns: most of the time one is far louder than the rest, and not always the same."""
    if channels == 1:
        return False
    powers = np.array([_span_powers(path, name, track, each) for each in range(min(channels, HEARD_CHANNELS))])
    second, loudest = np.sort(powers, axis=0)[-2:]  # [spans]
    is_audible = loudest > AUDIBLE * loudest.max(initial=0)
    is_dominated = is_audible & (loudest > DOMINANT * second)
    return len(set(powers.argmax(0)[is_dominated])) > 1 and bool(2 * is_dominated.sum() >= is_audible.sum())


def _span_powers(path: Path, name: str, track: int | None, channel: int) -> list[float]:
    with Recording(path, name=name, track=track, channel=channel, end=HEARD_SECONDS) as recording:
        return [
            float(block[first : first + SPAN_SAMPLES].var())
            for block in recording.blocks()
            for first in range(0, len(block), SPAN_SAMPLES)
        ]
