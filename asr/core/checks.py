"""Refusing a value of the wrong kind or out of range, by name."""

import dataclasses
import functools
import numbers
import re
import types
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from asr.core.errors import OptionError

_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_SURROGATE = re.compile("[\ud800-\udfff]")


def check_range(name: str, value: float | None, low: float, high: float, *, above: bool = False) -> None:
    """Refuse a value outside the range. With `above`, `low` itself is outside it."""
    if value is not None and not (low <= value <= high and not (above and value == low)):
        bounds = f"above {low} and at most {high}" if above else f"from {low} to {high}"
        raise OptionError(f"{name} must be {bounds}, not {value}", name)


def check_fields(options: Any) -> None:
    """Check that each field of a dataclass holds what its annotation says."""
    for name, hint, default in _fields(options.__class__):
        if (value := getattr(options, name)) is default:  # as most are, and every request's options come here
            continue
        if not _fits(value, hint):
            raise OptionError(f"{name} must be {_describe(hint)}, not {value!r}", name)
        # Bytes in another encoding reach Python as lone surrogates.
        if any(
            isinstance(item, str) and _SURROGATE.search(item) for item in (value if type(value) is tuple else [value])
        ):
            raise OptionError(f"{name} is not valid UTF-8", name)


@functools.cache
def _fields(kind: Any) -> list[tuple[str, Any, Any]]:
    hints = get_type_hints(kind)
    return [(field.name, hints[field.name], field.default) for field in dataclasses.fields(kind)]


def _fits(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin is tuple:
        return isinstance(value, tuple) and all(_fits(item, parts[0]) for item in value)
    kind = {int: numbers.Integral, float: numbers.Real}.get(hint, hint)
    return isinstance(value, kind) and isinstance(value, bool) == (hint is bool)


def _describe(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " or ".join(parts)
    if origin is tuple:
        return f"a list, each item {_describe(parts[0])}"
    return " or ".join(_DESCRIPTIONS[part] for part in parts or [hint] if part in _DESCRIPTIONS)
