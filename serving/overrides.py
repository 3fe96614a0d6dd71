"""How the options of one request or one row meet those that were set for all."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from asr import OptionError, Options
from asr.utils import parse_language

NO_LANGUAGE: dict[str, Any] = {"language": None, "languages": (), "language_per_window": False}


def changes_to(defaults: Options, own: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that replace the defaults. A wrong one is passed on as it is, for `Options` to refuse.

    Hotwords are added to the defaults' own. Whatever is said of the language replaces all that the defaults say of
    it, except for the script that they choose.
    """
    changes = (NO_LANGUAGE if any(map(own.get, NO_LANGUAGE)) else {}) | dict(own)
    if "hotwords" in own and defaults.hotwords:
        with suppress(OptionError):  # the defaults come first, since lists that begin alike are compiled once
            changes["hotwords"] = tuple(dict.fromkeys(defaults.hotwords + Options(hotwords=own["hotwords"]).hotwords))
    if isinstance(own.get("language"), str):
        with suppress(OptionError):
            changes["language"] = _with_script(own["language"], defaults)
    return changes


def _with_script(tag: str, defaults: Options) -> str:
    """Return zh-TW for a bare zh, if that is the default. Many clients can send only a language's code."""
    for default in filter(None, (defaults.language, *defaults.languages)):
        usual = parse_language(default)
        if usual.script and parse_language(tag) == parse_language(usual.code):
            return default
    return tag
