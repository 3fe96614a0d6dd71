"""Writes docs/reference.md from the commands' parsers and the server's OpenAPI document.

python -m tests.docs.reference
"""

import dataclasses
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any, Literal, get_args, get_origin

import docstring_parser
from cyclopts import App, Argument
from prometheus_client import Counter, Histogram

import asr
from serving.cli.app import app
from serving.cli.shared import WorkerSettings
from serving.http.app import create_app
from serving.http.fields import ClientFields
from serving.http.service import Service
from serving.http.settings import ServerSettings
from tests.docs.pages import ROOT

PAGE = ROOT / "docs/reference.md"
# The flags that commands share, by their group in --help.
GROUPS = {
    "Transcription": ("Transcription options", asr.Options),
    "Subtitles": ("Subtitle style", asr.SubtitleStyle),
    "Live": ("Live settings", asr.LiveSettings),
    "Engine": ("Engine settings", asr.Settings),
    "Workers": ("Worker settings", WorkerSettings),
    "Server": ("Server settings", ServerSettings),
}
LARGEST_BOUND_SHOWN = 1000  # a larger one only guards against nonsense
COMMANDS = "`--help` after a command describes its own arguments. The flags that commands share are below."
ROUTES = (
    "A running server describes these at `/docs`. There are also WebSockets at "
    "[`/v1/realtime`](live.md#openais-realtime-protocol) and "
    "[`/v1/listen`](migrating.md#deepgram)."
)
OPENING = """\
# Reference

<!-- Do not edit: `python -m tests.docs.reference` writes this page from the code. -->

A flag such as `--beam-size` is the variable `TRANSCRIBE_BEAM_SIZE` in the environment. One that is marked … can be
repeated. An option or a setting is `beam_size` in Python, and an option also in a request and in a manifest.
`--hotwords-file` is only a flag: Python has `read_hotwords`, and curl has `-F 'hotwords=<FILE'`. The value `none` turns
off a threshold or `--fallback-step`. `listen` [refuses a few options](live.md#from-a-microphone-or-a-pipe)."""


def reference() -> str:
    commands = dict(commands_of(app, "transcribe"))
    service = Service(ServerSettings())
    paths = create_app(service).openapi()["paths"]
    parts = [OPENING, "## Commands", COMMANDS]
    parts += [table(["Command", "Does", "Its own arguments", "Also takes"], starmap(command_row, commands.items()))]
    for name, (title, _) in GROUPS.items():
        rows = map(flag_row, shared_flags(commands.values(), name))
        parts += [f"## {title}", table(["Flag", "Default", "Meaning"], rows)]
    parts += ["## Routes", ROUTES]
    parts += [table(["For", "Routes"], route_rows(paths))]
    parts += [
        "## Request fields",
        "The audio routes take these, besides [the recording](server.md#requests) and the options.",
    ]
    parts += [table(["Field", "Default", "Meaning"], field_rows(ClientFields.model_json_schema()))]
    parts += ["## Metrics", table(["Metric", "Type", "Labels", "Meaning"], metric_rows(service))]
    return "\n\n".join(parts) + "\n"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(" ".join(cell.split()) for cell in row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def code(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def shown(default: Any) -> str:
    if isinstance(default, bool):
        return "on" if default else "off"
    if isinstance(default, tuple | list):
        return code(default)
    if isinstance(default, float):
        return f"`{default:g}`"
    return "" if default in (None, "", inspect.Parameter.empty) else f"`{default}`"


# The commands


def commands_of(command: App, name: str) -> Iterator[tuple[str, App]]:
    yield name, command
    for word in command:
        if not word.startswith("-"):
            yield from commands_of(command[word], f"{name} {word}")


def arguments(command: App) -> list[Argument]:
    return [each for each in command.assemble_argument_collection(parse_docstring=True) if each.show]


def group(argument: Argument) -> str:
    return argument.parameter.group[0].name


def shared_flags(commands: Iterable[App], name: str) -> Iterable[Argument]:
    return {each.name: each for command in commands for each in arguments(command) if group(each) == name}.values()


def command_row(name: str, command: App) -> list[str]:
    own = [each.name for each in arguments(command) if group(each) not in GROUPS]
    titles = {key: title for key, (title, _) in GROUPS.items() if key in map(group, arguments(command))}
    links = (f"[{key.lower()}](#{title.lower().replace(' ', '-')})" for key, title in titles.items())
    return [f"`{name}`", docstring_parser.parse(command.help).short_description, code(own), ", ".join(links)]


def flag_row(argument: Argument) -> list[str]:
    default = argument.field_info.default
    names = [*argument.parameter.name, *(argument.negatives if default is True else ())]
    choices = get_args(argument.hint) if get_origin(argument.hint) is Literal else ()
    allowed = f"Values: {code(choices)}." if choices else allowed_range(argument)
    repeats = " …" * (get_origin(argument.hint) is tuple)
    return [code(names) + repeats, shown(default), f"{argument.parameter.help} {allowed}"]


def allowed_range(argument: Argument) -> str:
    """Return a number's range, as the error for a value beyond it states it."""
    if not argument.keys:  # it is no field of the group's dataclass
        return ""
    _, settings = GROUPS[group(argument)]
    try:
        settings(**{argument.field_info.name: 10**30})
    except asr.OptionError as error:
        bounds = re.search(r"((?:from|above) \S+ (?:to|and at most) (\S+)), not", str(error))
        if bounds and float(bounds[2]) <= LARGEST_BOUND_SHOWN:
            return f"{bounds[1].capitalize()}."
    return ""


# The server


def route_rows(paths: dict[str, Any]) -> Iterator[list[str]]:
    paths_by_tag = defaultdict(list)
    for path, operations in paths.items():
        [tag] = {tag for operation in operations.values() for tag in operation["tags"]}
        paths_by_tag[tag].append(path)
    return ([tag, code(own)] for tag, own in paths_by_tag.items())


def field_rows(schema: dict[str, Any]) -> Iterator[list[str]]:
    for name, field in schema["properties"].items():
        choices = field.get("items", field).get("enum")
        meaning = field["description"] + (f" Values: {code(choices)}." if choices else "")
        yield [f"`{name}`", shown(field.get("default")), meaning]


def metric_rows(service: Service) -> Iterator[list[str]]:
    service.loaded = IdleTranscriber()
    labels = {
        each._name: each._labelnames for each in vars(service.metrics).values() if isinstance(each, Counter | Histogram)
    }
    for family in service.metrics.registry.collect():
        if family.name.startswith("sayso_"):
            name = family.name + "_total" * (family.type == "counter")
            yield [f"`{name}`", family.type, code(labels.get(family.name, ())), f"{family.documentation}."]


class IdleTranscriber:
    """The engine's metrics appear only once a model is loaded, and this saves loading one."""

    memory = asr.MemoryPlan(**{field.name: 0 for field in dataclasses.fields(asr.MemoryPlan)})

    def status(self) -> asr.EngineStatus:
        return asr.EngineStatus(**{field.name: 0 for field in dataclasses.fields(asr.EngineStatus)})


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
