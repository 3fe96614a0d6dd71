"""Keeping Chinese in one script: simplified (Hans) or traditional (Hant)."""

import functools
from typing import Any

CHINESE = ("zh", "yue")
_CONVERSIONS = {"Hans": "t2s", "Hant": "s2t"}


def script_of(text: str) -> str | None:
    """Return the script that fewer of the text's characters would have to be converted to, if either."""
    if text.isascii():
        return None
    changes = {script: sum(map(str.__ne__, text, converter(script).convert(text))) for script in _CONVERSIONS}
    return None if changes["Hans"] == changes["Hant"] else min(changes, key=changes.__getitem__)


@functools.cache
def converter(script: str) -> Any:
    """Return OpenCC's converter into Hans or Hant."""
    import opencc

    return opencc.OpenCC(_CONVERSIONS[script])
