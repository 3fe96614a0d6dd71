"""What to say of a flag that does not exist. One that merely looks alike may do something else, and is not offered."""

import re
from collections.abc import Iterable

MAX_SUGGESTIONS = 3
_ASKS_FOR_A_TRANSLATION = re.compile(r"--(translat.*|(to|target|output|dest.*)[-_]?lang.*)")


def explain(flag: str, known: Iterable[str], command: str) -> str:
    """Return the message, with the known flags that this one is a slip for, or the start of."""
    known = sorted({name for name in known if name.startswith("--")})
    slips = [name for name in known if _with_a_letter_less(name) & _with_a_letter_less(flag)]
    meant = slips or [name for name in known if name.startswith(flag)]
    if 0 < len(meant) <= MAX_SUGGESTIONS:
        advice = f"Did you mean {' or '.join(meant)}?"
    elif _ASKS_FOR_A_TRANSLATION.fullmatch(flag) and "--task" in known:
        advice = "To translate, give --task translate. It writes English, and no other language."
    else:
        advice = f"{command} --help lists the options."
    return f"Unknown option: {flag}. {advice}"


def _with_a_letter_less(flag: str) -> set[str]:
    """Two spellings share one of these if a letter was added, dropped, changed or moved."""
    letters = re.sub("[-_]", "", flag.lower())[:100]
    return {letters[:index] + letters[index + 1 :] for index in range(len(letters) + 1)}
