"""What can be told of a file without decoding it."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from asr.audio.media import MediaFile


class AudioHeader(NamedTuple):
    channels: int
    expected_seconds: float | None  # the header's claim
    exceeds_limit: bool


def read_header(path: Path, name: str, track: int | None = None, limit_seconds: float | None = None) -> AudioHeader:
    """Return a track's header, and whether it has audio after `limit_seconds`, whatever the header claims."""
    with closing(MediaFile(path, name, track)) as media:
        exceeds_limit = limit_seconds is not None and media.has_audio_after(limit_seconds)
        return AudioHeader(media.channels, media.expected_seconds, exceeds_limit)
