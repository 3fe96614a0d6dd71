"""The commands."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from cyclopts import App, Parameter, UnknownOptionError, env_var_split
from cyclopts.config import Env

from asr import OptionError
from asr.utils import split_at_commas
from serving.cli import spellings, transcribe

_SYNONYMS = {"--known-speaker": "--known-speakers"}  # given once for each person
_LISTS_OF_TEXTS = ("--hotwords", "--channel-names", "--redact-phrases")
# Kubernetes sets NAME_PORT=tcp://ADDRESS in every pod, for each service: transcribe, transcribe-wyoming and so on.
_SERVICE_LINK = re.compile(r"TRANSCRIBE_(\w+_)?PORT=(tcp|udp|sctp)://")


def _version() -> str:
    from importlib.metadata import version

    return version("sayso")


def _read_serve_config(*arguments: Any) -> None:
    from serving.cli.serve import read_config

    read_config(*arguments)


app = App(
    name="transcribe",
    version=_version,
    help_format="plaintext",
    config=Env("TRANSCRIBE_", command=False, show=False),
    default_parameter=Parameter(
        negative_iterable=(), negative_none=(), env_var_split=partial(env_var_split, delimiter=",")
    ),
    result_action="return_value",
)
app.default(transcribe.transcribe)
# Each is imported when it is run.
for _name in ("align", "batch", "doctor", "listen", "models", "profile", "render", "search"):
    app.command(f"serving.cli.{_name}:{_name}", name=_name)
app.command("serving.cli.evaluate:evaluate", name="eval")
app.command("serving.cli.serve:serve", name="serve", config=[*app.config, _read_serve_config])


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. Errors are left to the caller, who prints one line for them."""
    if not arguments or {"--help", "-h"} & {*arguments}:
        app.resolved_commands()  # help describes only those that have been imported
    if list(arguments) in ([], ["--help"], ["-h"]):  # spares cyclopts two of its three passes over every flag
        app.usage = "Usage: transcribe [OPTIONS] FILES... | COMMAND"
        app.help_print([])
        return 0
    if arguments[0] not in app:
        arguments = spellings.from_whisper(arguments)
    for name in [name for name, value in os.environ.items() if _SERVICE_LINK.match(f"{name}={value}")]:
        del os.environ[name]
    try:
        command, bound, _ = app.parse_args(
            list(_with_lists_split(arguments)), print_error=False, exit_on_error=False, verbose=False
        )
    except UnknownOptionError as error:
        flag = (error.token.keyword or error.token.value).partition("=")[0]
        known = (name for argument in error.argument_collection if argument.parse for name in argument.names)
        command_name = " ".join(["transcribe", *(error.command_chain or ())])
        raise OptionError(spellings.explain_unknown(flag, known, command_name)) from None
    return command(*bound.args, **bound.kwargs) or 0


def _with_lists_split(arguments: Sequence[str]) -> Iterator[str]:
    """Yield the arguments with a flag for each item of a list of texts. Items of a JSON list keep their commas."""
    rest = iter(arguments)
    for argument in rest:
        flag, equals, value = argument.partition("=")
        if flag not in _LISTS_OF_TEXTS:
            yield _SYNONYMS.get(flag, flag) + equals + value
            continue
        value = value if equals else next(rest, "")
        try:
            items = json.loads(value) if value.lstrip().startswith('["') else split_at_commas(value)
        except ValueError as error:
            raise OptionError(f"{flag} looks like a JSON list, but is not one: {error}") from None
        yield from (f"{flag}={item}" for item in items)
