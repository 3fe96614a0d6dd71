"""The server's default options, and how a request's own values replace them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from asr import Notice, Options
from asr.utils import MAX_HINT_CHARACTERS, MAX_HOTWORD_CHARACTERS, MAX_HOTWORDS, SPEAKER_COUNTS
from serving.overrides import NO_LANGUAGE, changes_to

NO_DEFAULTS = Options()
_SPEAKER_OPTIONS = ("known_speakers", *SPEAKER_COUNTS)
_ONLY_FOR_FILES = ("start", "end", "audio_track", "split_channels", "channel_names", "diarize", *_SPEAKER_OPTIONS)


def with_defaults(defaults: Options, given: Mapping[str, Any]) -> tuple[Options, list[Notice]]:
    """Return a request's options, and warnings of its hints. A default gives way where it would contradict them."""
    overruled: list[str] = []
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
    changes = _unset(*overruled) | changes_to(defaults, given)
    warnings = fit_hints(changes, defaults)
    return replace(defaults, **changes), warnings


def fit_hints(given: dict[str, Any], defaults: Options) -> list[Notice]:
    """Mend, in place, the hints that `Options` would refuse. Clients send these unasked, so they must never fail."""
    warnings = []
    if len(given.get("prompt") or "") > MAX_HINT_CHARACTERS:
        given["prompt"] = given["prompt"][-MAX_HINT_CHARACTERS:]  # the model takes far less, and says so itself
    if hotwords := given.get("hotwords"):
        is_default = {*defaults.hotwords}.__contains__
        own_first = sorted(hotwords, key=is_default)[:MAX_HOTWORDS]
        fitting = sum(total <= MAX_HOTWORD_CHARACTERS for total in accumulate(map(len, own_first)))
        if fitting < len(hotwords):
            given["hotwords"] = sorted(own_first[:fitting], key=is_default, reverse=True)
            warnings.append(Notice("hint_trimmed", f"hotwords were cut to the first {fitting:,}"))
    if given.get("languages") and Options(language=given.get("language")).language:
        del given["languages"]
        warnings.append(Notice("hint_unused", "language is given, which leaves languages unused"))
    return warnings


def for_live_audio(defaults: Options) -> Options:
    return replace(defaults, **_unset(*_ONLY_FOR_FILES))


def for_alignment(defaults: Options) -> Options:
    """Return the defaults that say which speech is meant. The rest are about how to write it down."""
    return Options(**{name: getattr(defaults, name) for name in (*NO_LANGUAGE, "audio_track")})


def _unset(*names: str) -> dict[str, Any]:
    return {name: getattr(NO_DEFAULTS, name) for name in names}
