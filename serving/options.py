"""How the options of one request, session or row meet the defaults that were set for all.

Its own values win, and a default that would contradict them gives way. Hotwords and what is to be redacted are added
to the defaults' own.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any

from asr import Notice, OptionError, Options
from asr.utils import MAX_HINT_CHARACTERS, MAX_HOTWORD_CHARACTERS, MAX_HOTWORDS, SPEAKER_COUNTS, parse_language

NO_DEFAULTS = Options()
_ADDED = ("hotwords", "redact", "redact_phrases")
_LANGUAGE = ("language", "languages", "language_per_window")
_TRANSLATION = ("task", "to_language")
_SPEAKERS = ("known_speakers", *SPEAKER_COUNTS)
_NUMBERS_THAT_MAY_CLASH = ("start", "end", "temperature", "beam_size", *SPEAKER_COUNTS)
_ONLY_FOR_FILES = ("start", "end", "audio_track", "split_channels", "channel_names", "diarize", *_SPEAKERS)


def for_row(defaults: Options, own: Mapping[str, Any]) -> Options:
    """Return the options of a manifest's row."""
    return replace(defaults, **changes_to(defaults, own)) if own else defaults


def for_request(defaults: Options, own: Mapping[str, Any]) -> tuple[Options, list[Notice]]:
    """Return a client's options, and warnings of its hints. Clients send hints unasked, so those never fail."""
    changes = changes_to(defaults, own)
    warnings = _fit_hints(changes, defaults)
    return replace(defaults, **changes), warnings


def live_defaults(defaults: Options) -> Options:
    return replace(defaults, **_unset(*_ONLY_FOR_FILES))


def alignment_defaults(defaults: Options) -> Options:
    """Return the defaults that say which speech is meant. The rest are about how to write it down."""
    return Options(**{name: getattr(defaults, name) for name in (*_LANGUAGE, "audio_track")})


def changes_to(defaults: Options, own: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that replace the defaults. A wrong one is passed on as it is, for `Options` to refuse."""
    changes = _unset(*_contradicted(defaults, own)) | dict(own)
    for name in (name for name in _ADDED if name in own and getattr(defaults, name)):
        with suppress(OptionError):  # the defaults come first, since hotwords that begin alike are compiled once
            changes[name] = tuple(dict.fromkeys(getattr(defaults, name) + getattr(Options(**{name: own[name]}), name)))
    if isinstance(own.get("language"), str):
        with suppress(OptionError):
            changes["language"] = _with_script(own["language"], defaults)
    return changes


def _contradicted(defaults: Options, own: Mapping[str, Any]) -> Iterator[str]:
    """Yield the names of the defaults that cannot stand beside these values."""
    if any(map(own.get, _LANGUAGE)):
        yield from _LANGUAGE
    if any(map(own.get, _TRANSLATION)):
        yield from _TRANSLATION
    if own.get("diarize") is False:
        yield from _SPEAKERS
    if own.get("split_channels") is False:
        yield "channel_names"
    numbers = {name: own[name] for name in _NUMBERS_THAT_MAY_CLASH if isinstance(own.get(name), int | float)}
    if "speakers" in numbers:
        yield from SPEAKER_COUNTS
    if numbers.keys() & SPEAKER_COUNTS:
        yield "speakers"
    if numbers.get("min_speakers", 0) > (defaults.max_speakers or math.inf):
        yield "max_speakers"
    if numbers.get("max_speakers", math.inf) < (defaults.min_speakers or 0):
        yield "min_speakers"
    if numbers.get("temperature") and (defaults.beam_size or 1) > 1:
        yield "beam_size"
    if numbers.get("beam_size", 1) > 1:
        yield "temperature"
    if numbers.get("start", 0) >= (defaults.end or math.inf):
        yield "end"
    if numbers.get("end", math.inf) <= defaults.start:
        yield "start"


def _with_script(tag: str, defaults: Options) -> str:
    """Return zh-TW for a bare zh, if that is the default. Many clients can send only a language's code."""
    for default in filter(None, (defaults.language, *defaults.languages)):
        usual = parse_language(default)
        if usual.script and parse_language(tag) == parse_language(usual.code):
            return default
    return tag


def _fit_hints(changes: dict[str, Any], defaults: Options) -> list[Notice]:
    """Mend, in place, the hints that `Options` would refuse."""
    warnings = []
    if len(changes.get("prompt") or "") > MAX_HINT_CHARACTERS:
        changes["prompt"] = changes["prompt"][-MAX_HINT_CHARACTERS:]  # the model takes far less, and says so itself
    if hotwords := changes.get("hotwords"):
        is_default = {*defaults.hotwords}.__contains__
        own_first = sorted(hotwords, key=is_default)[:MAX_HOTWORDS]
        fitting = sum(total <= MAX_HOTWORD_CHARACTERS for total in accumulate(map(len, own_first)))
        if fitting < len(hotwords):
            changes["hotwords"] = sorted(own_first[:fitting], key=is_default, reverse=True)
            warnings.append(Notice("hint_trimmed", f"hotwords were cut to the first {fitting:,}"))
    if changes.get("languages") and Options(language=changes.get("language")).language:
        changes["languages"] = ()
        warnings.append(Notice("hint_unused", "language is given, which leaves languages unused"))
    return warnings


def _unset(*names: str) -> dict[str, Any]:
    return {name: getattr(NO_DEFAULTS, name) for name in names}
