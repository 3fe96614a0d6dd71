"""`transcribe serve`"""

import tomllib
from pathlib import Path
from typing import Annotated

from cyclopts import App, ArgumentCollection, Parameter
from cyclopts.config import Dict

from asr import OptionError
from serving.cli.shared import SettingFlags, open_transcriber
from serving.http.settings import ServerSettings

ServerFlags = Annotated[ServerSettings | None, Parameter(name="*", group="Server")]


def serve(
    *,
    model: list[str] | None = None,
    config: Path | None = None,
    server: ServerFlags = None,
    settings: SettingFlags = None,
) -> None:
    """Serve OpenAI's audio API, and a page to try it.

    Parameters
    ----------
    model
        A short name, a hub id or a folder, or NAME=MODEL to serve it under another name.
        Repeat it for several models; the first is the default. Without it, small is served, or turbo on a GPU.
    config
        A TOML file with any of these flags as its keys. Flags and the environment override it.
    """
    models = name_models(model or [])

    from serving.http.server import run_server

    run_server(server or ServerSettings(), lambda: open_transcriber(models, settings))


def name_models(values: list[str]) -> dict[str, str]:
    models = {}
    for value in values:
        name, is_named, source = value.partition("=")
        if not is_named or Path(value).is_dir():
            name = source = value
        if not name or not source:
            raise OptionError(f"--model must be MODEL or NAME=MODEL, not {value!r}", "model")
        if name in models:
            raise OptionError(f"two models are named {name!r}; name one with --model NAME=MODEL", "model")
        models[name] = source
    return models


def read_config(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Fill in, from the file that --config names, whatever the flags and the environment have left open."""
    for token in arguments["--config"].tokens:
        try:
            values = tomllib.loads(Path(token.value).read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise OptionError(f"{token.value}: {getattr(error, 'strerror', error)}", "config") from None
        Dict(values, source=token.value, use_commands_as_keys=False)(app, commands, arguments)
