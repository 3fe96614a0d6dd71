"""Finding a model's folder or file, downloading it if need be."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from asr.core.errors import ModelError
from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint, first_found
from asr.loading.layouts import ctranslate2, openai, peft, unsupported
from asr.loading.registry import family_of, short_names
from asr.loading.selections import SELECTIONS, SIZES

log = logging.getLogger("sayso")

HUB_PREFIX = "hf://"
_SMALL_FILES = ["*.json", "*.yaml", "*.txt", "*.ark"]  # enough to tell the layout and the family by
_CONFIG_FILES = ("config.json", "config.yaml", "cmvn.ark", peft.CONFIG_FILE)
_FILES_OF_A_FOLDER = (*_CONFIG_FILES, *WEIGHT_FILES, *peft.WEIGHT_FILES, ctranslate2.MODEL_FILE)
_USUAL_FOLDERS = {"model", "models", "checkpoint", "checkpoints", "weights", "out", "output", "outputs", "runs"}
_HUB_NAME = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w.-]*|refs/pr/\d+))?(/(?P<file>.+))?", re.ASCII)


@dataclass(frozen=True)
class HubAccess:
    """How to reach the hub. The defaults are those of its client, which reads HF_HOME, HF_TOKEN and the like."""

    cache_dir: str | Path | None = None
    token: str | bool | None = field(default=None, repr=False)
    local_files_only: bool = False


DEFAULT_ACCESS = HubAccess()


@dataclass(frozen=True)
class Repository:
    """One revision of a model on the hub."""

    hub_id: str
    revision: str | None = None
    access: HubAccess = DEFAULT_ACCESS

    def cached(self) -> Path | None:
        """Return its folder in the hub's cache, with whichever files have been fetched."""
        from huggingface_hub import constants  # its own look-ups import its HTTP client, which would slow every start

        cache = Path(self.access.cache_dir or constants.HF_HUB_CACHE).expanduser()
        repository = cache / "--".join(["models", *self.hub_id.split("/")])
        reference = repository / "refs" / (self.revision or "main")
        folder = repository / "snapshots" / (reference.read_text().strip() if reference.is_file() else reference.name)
        return folder if folder.is_dir() else None

    def downloaded(self) -> Path | None:
        """Return the model's folder or file in the hub's cache, if all of it is there."""
        folder = self.cached()
        return _location(folder) if folder and _is_complete(folder) else None

    def fetch(self, patterns: str | list[str], unless: str | None = None) -> Path:
        from huggingface_hub import snapshot_download

        from asr.loading.download_bar import DownloadBar

        with self._asking() as arguments:
            folder = snapshot_download(
                **arguments,
                cache_dir=self.access.cache_dir,
                allow_patterns=patterns,
                ignore_patterns=unless,
                tqdm_class=DownloadBar,
            )
        return Path(str(folder))

    def file_names(self) -> list[str]:
        from huggingface_hub import list_repo_files

        with self._asking() as arguments:
            return list_repo_files(**arguments)

    @contextmanager
    def _asking(self) -> Iterator[dict[str, Any]]:
        """Give the arguments that name it to the hub's client, and explain that client's errors."""
        from huggingface_hub import errors

        hub_id = self.hub_id
        if self.access.local_files_only:
            raise ModelError(f"the model {hub_id} has not been downloaded, and local_files_only is set")
        try:
            yield {"repo_id": hub_id, "revision": self.revision, "token": self.access.token}
        except errors.GatedRepoError as error:
            advice = f"accept its terms at https://huggingface.co/{hub_id}, then run `hf auth login` or set HF_TOKEN"
            raise ModelError(f"the model {hub_id} is gated: {advice}") from error
        except errors.RevisionNotFoundError as error:
            raise ModelError(f"the model {hub_id} has no revision {self.revision}") from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            cause = "there is no such folder, and on the hub it is either missing or private"  # it does not say which
            advice = "For a private model, run `hf auth login` or set HF_TOKEN, with an account that may read it"
            raise ModelError(f"unknown model {hub_id!r}: {cause}. {advice}") from error
        except Exception as error:  # the client passes on the errors of its HTTP library and of the disk
            cause = " ".join(str(error.__cause__ or error).split())
            raise ModelError(f"cannot download the model {hub_id!r}: {cause}") from error


def find_model(name: str | os.PathLike[str], beside: Path | None = None, access: HubAccess = DEFAULT_ACCESS) -> Path:
    """Return the folder or file of a short name, a path or a hub id. What has been downloaded needs no network.

    A detector is first looked for `beside` the model that needs it, where `export_models` puts it.
    """
    path = Path(name).expanduser()
    is_short = isinstance(name, str) and name in short_names()
    if path.exists() and (not is_short or _is_complete(path)):
        return _location(path)
    if beside and _is_complete(sibling := beside.absolute().parent / path.name):
        return _location(sibling)
    repository, file_name = _on_the_hub(name, access)
    if file_name:
        return _fetch_files(repository, [file_name]) / file_name
    return repository.downloaded() or _location(_download(repository))


def find_files(hub_id: str, names: Sequence[str]) -> Path:
    """Return a folder with these files of a hub model, whose weights are not fetched."""
    return _fetch_files(Repository(hub_id), names)


def model_files(location: Path) -> set[Path]:
    """Return the files that the model at this place is loaded from. The hub's cache may hold others besides."""
    if location.is_file():
        return {location}
    wanted = [*zip(_SMALL_FILES), *_large_files(location)]
    return {path for patterns in wanted for path in first_found(location, *patterns)}


def _location(path: Path) -> Path:
    """Return a model's folder for any of its files, and the file for a folder with nothing but OpenAI's .pt."""
    if path.is_file():
        return path.parent if any(fnmatch(path.name, pattern) for pattern in _FILES_OF_A_FOLDER) else path
    checkpoints = [] if first_found(path, *_CONFIG_FILES) else first_found(path, openai.PATTERN)
    if len(checkpoints) > 1:
        raise ModelError(f"{path} holds several checkpoints; give one of them, such as {checkpoints[0]}")
    return checkpoints[0] if checkpoints else path


def _on_the_hub(name: str | os.PathLike[str], access: HubAccess) -> tuple[Repository, str | None]:
    """Parse NAME[@REVISION] or hf://OWNER/NAME[@REVISION][/FILE]. What may be a misspelt path is never sent."""
    text = os.fspath(name)
    no_such_path = f"unknown model {text!r}: there is no such folder or file"
    if not isinstance(name, str):
        raise ModelError(no_such_path)
    stem, at, revision = text.partition("@")
    is_certain = text.startswith(HUB_PREFIX) or stem in {*short_names(), *short_names().values()}
    if not (is_certain or re.search(r"[/\\]|\.(pt|bin|gguf)$", text)):
        names = ", ".join([*SELECTIONS, *short_names()])
        raise ModelError(f"unknown model {text!r}: give a folder, a hub id, or one of {names}")
    match = _HUB_NAME.fullmatch(short_names().get(stem, stem).removeprefix(HUB_PREFIX) + at + revision)
    if not match or (match["file"] and (not is_certain or ".." in match["file"].split("/"))):
        raise ModelError(no_such_path)
    repository = Repository(match["id"], match["revision"], access)
    owner = match["id"].partition("/")[0]
    may_be_a_path = owner.lower() in _USUAL_FOLDERS or Path(owner).is_dir() or text.endswith(".pt")
    if may_be_a_path and not is_certain and not repository.cached():
        raise ModelError(f"{no_such_path}. For the hub, write {HUB_PREFIX}{text}")
    return repository, match["file"]


def _large_files(folder: Path) -> Sequence[Sequence[str]]:
    if peft.recognises(folder):
        return [peft.WEIGHT_FILES]
    if ctranslate2.recognises(folder):
        return ctranslate2.FILES
    unsupported.check_settings(folder)
    checkpoint = Checkpoint(folder)
    return family_of(checkpoint).files(checkpoint)


def _is_complete(folder: Path) -> bool:
    """Whether all files are there. A download may have been interrupted, or have fetched only some."""
    try:
        if not folder.is_dir():
            return False
        return _location(folder).is_file() or all(
            _is_whole(first_found(folder, *each)) for each in _large_files(folder)
        )
    except ModelError:
        return False


def _is_whole(paths: list[Path]) -> bool:
    """Whether all shards are there. They say how many they are: model-00001-of-00004.safetensors."""
    shards = re.search(r"-of-(\d+)", paths[0].name) if paths else None
    return len(paths) >= (int(shards[1]) if shards else 1)


def _download(repository: Repository) -> Path:
    sizes = {short_names().get(name, name): f" ({size.download_bytes / 1e9:.1f} GB)" for name, size in SIZES.items()}
    if not repository.access.local_files_only:
        log.info("Downloading %s%s", repository.hub_id, sizes.get(repository.hub_id, ""))
    # The weights come last, so that a folder which has them has everything.
    folder = repository.fetch(_SMALL_FILES, unless="*/*")
    needed = _large_files(folder) if first_found(folder, *_CONFIG_FILES) else []
    for patterns in needed:
        for pattern in patterns:
            if "*" in pattern or not (folder / pattern).exists():
                repository.fetch(pattern)
            if first_found(folder, pattern):
                break
    return folder if needed and _is_complete(folder) else _download_other_layout(repository, folder)


def _download_other_layout(repository: Repository, folder: Path) -> Path:
    """Look among all its files for weights that no configuration announced."""
    names = repository.file_names()
    unsupported.check_names(repository.hub_id, names)
    if ctranslate2.MODEL_FILE in names:
        return repository.fetch(ctranslate2.MODEL_FILE)
    if first_found(folder, *_CONFIG_FILES):
        return folder  # loading says what it lacks
    checkpoints = [name for name in names if fnmatch(name, openai.PATTERN)]
    if len(checkpoints) == 1 and "/" not in checkpoints[0]:
        return repository.fetch(checkpoints)
    advice = f"; name one checkpoint, as in {HUB_PREFIX}{repository.hub_id}/{checkpoints[0]}" if checkpoints else ""
    raise ModelError(f"{repository.hub_id} holds no model that Sayso runs: it has no config.json{advice}")


def _fetch_files(repository: Repository, names: Sequence[str]) -> Path:
    folder = repository.cached()
    if not (folder and all((folder / name).is_file() for name in names)):
        log.info("Downloading %s of %s", " and ".join(names), repository.hub_id)
        folder = repository.fetch(list(names))
    for name in names:
        if not (folder / name).is_file():
            raise ModelError(f"the model {repository.hub_id} has no file {name}")
    return folder
