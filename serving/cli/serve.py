"""`transcribe serve`"""

import tomllib
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, ArgumentCollection, Parameter
from cyclopts.config import Dict

from asr import OptionError
from asr.startup import importing
from serving.cli.interrupts import leaving_on_interrupt
from serving.cli.shared import (
    HotwordsFile,
    OptionFlags,
    SettingFlags,
    WorkerFlags,
    WorkerSettings,
    open_engines,
    with_hotwords_file,
)
from serving.http.logs import configure_logs
from serving.http.settings import ServerSettings

ServerFlags = Annotated[ServerSettings | None, Parameter(name="*", group="Server")]


def serve(
    *,
    model: list[str] | None = None,
    config: Path | None = None,
    server: ServerFlags = None,
    workers: WorkerFlags = None,
    hotwords_file: HotwordsFile = None,
    options: OptionFlags = None,
    settings: SettingFlags = None,
) -> None:
    """Serve OpenAI's audio API, and a page to try it. Transcription options are the defaults of its requests.

    Parameters
    ----------
    model
        A short name, a hub id or a folder, or NAME=MODEL to serve it under another name.
        Repeat it for several models; the first is the default. Without it, auto and its models are served.
    config
        A TOML file with any of these flags as its keys. Flags and the environment override it.
    """
    models, defaults = name_models(model or []), with_hotwords_file(options, hotwords_file)
    server = server or ServerSettings()
    configure_logs(server.log_level, server.log_format)

    with leaving_on_interrupt(), importing():
        from serving.http.server import run_server

    run_server(server, partial(open_engines, models, settings, workers or WorkerSettings()), defaults)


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
            values = tomllib.loads(Path(token.value).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise OptionError(f"{token.value}: {getattr(error, 'strerror', error)}", "config") from None
        Dict(_as_flags(values, token.value, arguments), source=token.value, use_commands_as_keys=False)(
            app, commands, arguments
        )


def _as_flags(values: dict[str, Any], file_name: str, arguments: ArgumentCollection) -> dict[str, Any]:
    """Return a config file's keys, from its top or from its [serve] table. Any that is not a flag is refused."""
    table = values.pop("serve") if isinstance(values.get("serve"), dict) else {}
    known = {name.removeprefix("--") for argument in arguments for name in argument.names} - {"config", "*"}
    flags: dict[str, Any] = {}
    for key, value in [*values.items(), *table.items()]:
        name = key.replace("_", "-")
        if isinstance(value, dict):
            raise OptionError(f"{file_name}: [{key}] is not known; put its keys at the top, or under [serve]", "config")
        if name not in known:
            raise OptionError(f"{file_name}: {key!r} is not a flag of transcribe serve", "config")
        if name in flags:
            raise OptionError(f"{file_name}: {name!r} is given twice", "config")
        flags[name] = value
    return flags
