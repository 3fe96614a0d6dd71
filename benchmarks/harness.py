"""What the benchmarks share: the command line, timing and printing. A peer's process imports it too, and no Sayso."""

import inspect
import json
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from cyclopts import App, Parameter

T = TypeVar("T")


def run(*commands: Callable[..., int | None]) -> None:
    """Run a function with the process's arguments, or of several, the one that the first argument names."""
    module = commands[0].__globals__
    descriptions = [module["__doc__"], commands[0].__doc__ if len(commands) == 1 else None]
    app = App(
        name=f"python -m {module['__spec__'].name}",
        help="\n\n".join(map(inspect.cleandoc, filter(None, descriptions))),
        help_format="plaintext",
        version_flags=(),
        default_parameter=Parameter(consume_multiple=True, negative_iterable=()),
    )
    for command in commands:
        (app.command if len(commands) > 1 else app.default)(command)
    app()


def timed(work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> tuple[float, T]:
    """Return the seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - started, result


def print_figures(figures: Mapping[str, Any], digits: int = 2) -> None:
    """Print one line of JSON."""
    rounded = {name: round(value, digits) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(rounded), flush=True)
