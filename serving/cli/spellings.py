"""Flags that are not ours: openai-whisper's are rewritten, and any other gets advice."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import fields

from asr import OptionError, Options

_RENAMED = {
    "--initial-prompt": "--prompt",
    "--temperature-increment-on-fallback": "--fallback-step",
}
_REFUSED = {
    "--model-dir": "give a folder as --model, or set HF_HOME to move the downloads",
    "--prepend-punctuations": "punctuation joins the word that it is written against",
    "--append-punctuations": "punctuation joins the word that it is written against",
    "--hallucination-silence-threshold": "text with no speech under it is always dropped",
}
_WITH_VALUE = {"--clip-timestamps", "--suppress-tokens", "--threads", "--device", "--prompt", "--hotwords"}
# For these, None means "off". For any other flag it means "not given".
_CAN_BE_OFF = {
    f"--{field.name.replace('_', '-')}" for field in fields(Options) if field.type == float | None and field.default
}
MAX_SUGGESTIONS = 3
_ASKS_FOR_A_TRANSLATION = re.compile(r"--(translat.*|(to|target|output|dest.*)[-_]?lang.*)")


def from_whisper(arguments: Sequence[str]) -> list[str]:
    """Return the arguments with openai-whisper's flags and spellings rewritten as ours."""
    result: list[str] = []
    rest = list(arguments)
    while rest and rest[0] != "--":
        argument = rest.pop(0)
        if not argument.startswith("--"):
            result.append(argument)
            continue
        spelling, equals, attached = argument.partition("=")
        flag = spelling.replace("_", "-")
        flag = _RENAMED.get(flag, flag)
        takes_next = rest and (rest[0] in ("True", "False", "None") or flag in _WITH_VALUE)
        value = attached if equals else rest.pop(0) if takes_next else None
        if flag in _REFUSED and value != "None":
            raise OptionError(f"{spelling} is not supported: {_REFUSED[flag]}")
        result += [flag] if value is None else _with_value(flag, spelling, value)
    return result + rest


def _with_value(flag: str, spelling: str, value: str) -> list[str]:
    match flag, value:
        case "--prompt" | "--hotwords", _:
            return [f"{flag}={value}"]
        case "--fp16", _:  # --dtype chooses the arithmetic
            return []
        case "--carry-initial-prompt", "True":
            return []
        case "--carry-initial-prompt", _:
            raise OptionError(f"{spelling} {value} is not supported: a prompt always holds for the whole recording")
        case "--device", "cuda:0":
            return ["--device=cuda"]
        case "--threads", "0":
            return []
        case "--clip-timestamps", _:
            times = value.split(",")
            if len(times) > 2:
                raise OptionError(f"{spelling} takes one start and one end here; run the command once for each clip")
            return [f"{name}={time}" for name, time in zip(("--start", "--end"), times, strict=False)]
        case "--suppress-tokens", _:
            return [f"{flag}=[{value}]"]
        case _, "None":
            return [f"{flag}=none"] if flag in _CAN_BE_OFF else []
        case _:
            return [f"{flag}={value}"]


def explain_unknown(flag: str, known: Iterable[str], command: str) -> str:
    """Return the message, with the known flags that this one is a slip for, or the start of.

    One that merely looks alike may do something else, and is not offered.
    """
    known = sorted({name for name in known if name.startswith("--")})
    slips = [name for name in known if _with_a_letter_less(name) & _with_a_letter_less(flag)]
    meant = slips or [name for name in known if name.startswith(flag)]
    if 0 < len(meant) <= MAX_SUGGESTIONS:
        advice = f"Did you mean {' or '.join(meant)}?"
    elif _ASKS_FOR_A_TRANSLATION.fullmatch(flag) and "--task" in known:
        advice = "To translate, give --to-language, such as --to-language en."
    else:
        advice = f"{command} --help lists the options."
    return f"Unknown option: {flag}. {advice}"


def _with_a_letter_less(flag: str) -> set[str]:
    """Two spellings share one of these if a letter was added, dropped, changed or moved."""
    letters = re.sub("[-_]", "", flag.lower())[:100]
    return {letters[:index] + letters[index + 1 :] for index in range(len(letters) + 1)}
