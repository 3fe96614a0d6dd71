"""The server's default options, and how a request's own values replace them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from asr import Options
from asr.utils import SPEAKER_COUNTS

NO_DEFAULTS = Options()
LANGUAGE_OPTIONS = ("language", "languages", "language_per_window")
_SPEAKER_OPTIONS = ("known_speakers", *SPEAKER_COUNTS)
_ONLY_FOR_FILES = ("start", "end", "audio_track", "split_channels", "channel_names", "diarize", *_SPEAKER_OPTIONS)


def with_defaults(defaults: Options, given: Mapping[str, Any]) -> Options:
    """Return a request's options. A default also gives way where it would contradict the request, or undo it."""
    overruled: list[str] = []
    if any(map(given.get, LANGUAGE_OPTIONS)):
        overruled += LANGUAGE_OPTIONS
    if any(map(given.get, SPEAKER_COUNTS)):
        overruled += SPEAKER_COUNTS
    if given.get("diarize") is False:
        overruled += _SPEAKER_OPTIONS
    if given.get("split_channels") is False:
        overruled.append("channel_names")
    if given.get("temperature"):
        overruled.append("beam_size")
    if (given.get("beam_size") or 1) > 1:
        overruled.append("temperature")
    if given.get("start", 0) >= (defaults.end or float("inf")):
        overruled.append("end")
    if (given.get("end") or float("inf")) <= defaults.start:
        overruled.append("start")
    return replace(defaults, **(_unset(*overruled) | dict(given)))


def for_live_audio(defaults: Options) -> Options:
    return replace(defaults, **_unset(*_ONLY_FOR_FILES))


def for_alignment(defaults: Options) -> Options:
    """Return the defaults that say which speech is meant. The rest are about how to write it down."""
    return Options(**{name: getattr(defaults, name) for name in (*LANGUAGE_OPTIONS, "audio_track")})


def _unset(*names: str) -> dict[str, Any]:
    return {name: getattr(NO_DEFAULTS, name) for name in names}
