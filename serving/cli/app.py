"""The commands."""

from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, Parameter
from cyclopts.config import Env

from serving.cli import batch, evaluate, models, profile, render, search, serve, transcribe, whisper_flags

app = App(
    name="transcribe",
    version=lambda: version("sayso"),
    help_format="plaintext",
    config=Env("TRANSCRIBE_", command=False, show=False),
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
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
    if not arguments or arguments[0] not in app:
        arguments = whisper_flags.translate(arguments) or ["--help"]
    command, bound, _ = app.parse_args(list(arguments), print_error=False, exit_on_error=False, verbose=False)
    return command(*bound.args, **bound.kwargs) or 0
