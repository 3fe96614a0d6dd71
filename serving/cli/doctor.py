"""`transcribe doctor`"""

import os
import platform
import re
import textwrap
import traceback
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from asr import SaysoError, Settings
from serving.cli.destination import print_text
from serving.urls import without_secrets

LINE_CHARACTERS = 100
LABEL_CHARACTERS = 14
_RELEVANT_VARIABLE = re.compile(r"(TRANSCRIBE|HF|OMP|KMP|MKL|NUMBA|CUDA)_\w+")
# Of any other variable only the name is printed, since it may hold a key, a token or a private text.
_HARMLESS_VARIABLE = re.compile(
    r"TRANSCRIBE_(CPU_TARGET|DEVICE|DTYPE|THREADS|EXACT|MEMORY_BUDGET|CACHE_SIZE)"
    r"|HF_HUB_OFFLINE|OMP_WAIT_POLICY|(OMP|MKL)_NUM_THREADS|CUDA_VISIBLE_DEVICES"
)


def doctor() -> int:
    """Print what a bug report needs, and check the compiled kernels. It prints no key or token."""
    is_healthy = True
    for section in (_system, _packages, _environment, _hardware, _caches, _kernels):
        try:
            for label, text in section():
                _print_field(label, text)
        except Exception as error:  # a broken installation is just what is to be reported, along with the rest
            is_healthy = False
            _print_field("FAILED", str(error) if isinstance(error, SaysoError) else f"{type(error).__name__}: {error}")
            details = getattr(error, "__notes__", []) if isinstance(error, SaysoError) else [traceback.format_exc()]
            print_text(_fit_to_share("".join(details)))
    return int(not is_healthy)


def _system() -> Iterator[tuple[str, str]]:
    yield "System", platform.platform()
    yield "Python", f"{platform.python_version()} ({platform.python_implementation()}, {platform.machine()})"
    yield "Sayso", metadata.version("sayso")


def _packages() -> Iterator[tuple[str, str]]:
    required = [line for line in metadata.requires("sayso") or () if "extra ==" not in line]
    names = [re.split(r"[^\w.-]", line)[0] for line in required]
    yield "Packages", " ".join(f"{name}=={_version_of(name)}" for name in names)


def _version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "MISSING"


def _environment() -> Iterator[tuple[str, str]]:
    names = sorted(filter(_RELEVANT_VARIABLE.fullmatch, os.environ))
    values = [os.environ[name] if _HARMLESS_VARIABLE.fullmatch(name) else "(set)" for name in names]
    yield "Environment", " ".join(f"{name}={value}" for name, value in zip(names, values, strict=True))


def _hardware() -> Iterator[tuple[str, str]]:
    import psutil

    memory = psutil.virtual_memory()
    yield "Memory", f"{memory.total / 10**9:.1f} GB, of which {memory.available / 10**9:.1f} GB are available"
    yield "Threads", f"{Settings().thread_count} by default, of {os.cpu_count()}"

    from asr import model_store

    yield from model_store.describe_processors().items()


def _caches() -> Iterator[tuple[str, str]]:
    from huggingface_hub.constants import HF_HUB_CACHE

    from asr import model_store

    folder = model_store.cache_folder()
    yield "Disk cache", f"{folder}, {model_store.cache_bytes() / 10**6:,.1f} MB, {_room_in(folder)}"
    yield "Downloads", f"{HF_HUB_CACHE}, {_room_in(Path(HF_HUB_CACHE))}"


def _room_in(folder: Path) -> str:
    import psutil

    nearest = next((path for path in (folder, *folder.absolute().parents) if os.path.exists(path)), folder)
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
        return "NOT WRITABLE"
    return f"{psutil.disk_usage(str(nearest)).free / 10**9:,.1f} GB free"


def _kernels() -> Iterator[tuple[str, str]]:
    from asr import model_store

    yield "Kernels", f"{model_store.check_cpu_kernels()}, which agree with the reference"


def _print_field(label: str, text: str) -> None:
    lines = textwrap.wrap(
        _fit_to_share(text), LINE_CHARACTERS - LABEL_CHARACTERS, break_long_words=False, break_on_hyphens=False
    )
    print_text(label.ljust(LABEL_CHARACTERS) + f"\n{' ' * LABEL_CHARACTERS}".join(lines) + "\n")


def _fit_to_share(text: str) -> str:
    """Return the text without credentials in URLs, and without the home folder, which names the user."""
    if home := os.path.expanduser("~").rstrip(os.sep):
        for spelling in (home + os.sep, repr(home + os.sep)[1:-1]):  # an OSError's text doubles backslashes
            text = text.replace(spelling, f"~{os.sep}")
    return without_secrets(text)
