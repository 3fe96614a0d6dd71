"""The commands."""

from collections.abc import Sequence
from functools import partial

from cyclopts import App, Parameter, env_var_split
from cyclopts.config import Env

from serving.cli import batch, evaluate, models, profile, render, search, serve, transcribe, whisper_flags


def _version() -> str:
    from importlib.metadata import version

    return version("sayso")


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
app.command(batch.batch)
app.command(evaluate.evaluate, name="eval")
app.command(models.models)
app.command(profile.profile)
app.command(render.render)
app.command(search.search)
app.command(serve.serve, config=[*app.config, serve.read_config])


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status. Errors are left to the caller, who prints one line for them."""
    if list(arguments) in ([], ["--help"], ["-h"]):  # spares cyclopts two of its three passes over every flag
        app.usage = "Usage: transcribe [OPTIONS] FILES... | COMMAND"
        app.help_print([])
        return 0
    if arguments[0] not in app:
        arguments = whisper_flags.translate(arguments)
    command, bound, _ = app.parse_args(list(arguments), print_error=False, exit_on_error=False, verbose=False)
    return command(*bound.args, **bound.kwargs) or 0
