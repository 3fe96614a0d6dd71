"""Finding a model's folder, downloading it if need be."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint, first_found
from asr.loading.registry import family_of, short_names

log = logging.getLogger("sayso")

_SMALL_FILES = ["*.json", "*.yaml", "*.txt", "*.ark"]  # enough to tell the family by


def find_model(name: str, beside: Path | None = None) -> Path:
    """`name` is a short name, a folder or a hub id. A model that has been downloaded is found with no network.

    A helper model is first looked for `beside` the folder of the model that it helps, where `export_models` puts it.
    """
    folder = Path(name).expanduser()
    hub_id = short_names().get(name, name)
    if folder.is_dir() and (hub_id == name or _is_complete(folder)):
        return folder
    if hub_id.count("/") != 1 or hub_id.startswith((".", "/", "~")):
        raise ModelError(f"unknown model {name!r}: give a folder, a hub id, or one of {', '.join(short_names())}")
    if beside and (sibling := beside.absolute().parent / folder.name).is_dir() and _is_complete(sibling):
        return sibling
    return find_downloaded(hub_id) or _download(hub_id)


def find_downloaded(hub_id: str) -> Path | None:
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE, "--".join(["models", *hub_id.split("/")]))
    reference = repository / "refs" / "main"
    if not reference.exists():
        return None
    folder = repository / "snapshots" / reference.read_text().strip()
    return folder if _is_complete(folder) else None


def model_files(folder: Path) -> set[Path]:
    """The files that the model in this folder is loaded from. The hub's cache may hold others besides."""
    return {path for patterns in [*zip(_SMALL_FILES), *_large_files(folder)] for path in first_found(folder, *patterns)}


def _large_files(folder: Path) -> Sequence[Sequence[str]]:
    checkpoint = Checkpoint(folder)
    return family_of(checkpoint).files(checkpoint)


def _is_complete(folder: Path) -> bool:
    """Not so if a download was interrupted, or if another program fetched only some of the files."""
    try:
        return all(_is_whole(first_found(folder, *patterns)) for patterns in _large_files(folder))
    except ModelError:
        return False


def _is_whole(paths: list[Path]) -> bool:
    """Shards say how many they are: model-00001-of-00004.safetensors."""
    shards = re.search(r"-of-(\d+)", paths[0].name) if paths else None
    return len(paths) >= (int(shards[1]) if shards else 1)


def _download(hub_id: str) -> Path:
    from huggingface_hub import errors, snapshot_download

    log.info("Downloading %s", hub_id)
    try:
        # The weights come last, so that a folder which has them has everything.
        folder = Path(snapshot_download(hub_id, allow_patterns=_SMALL_FILES, ignore_patterns="*/*"))
        for patterns in _large_files(folder):
            for pattern in patterns:
                if "*" in pattern or not (folder / pattern).exists():
                    snapshot_download(hub_id, allow_patterns=pattern)
                if first_found(folder, pattern):
                    break
        return folder
    except errors.GatedRepoError as error:
        advice = f"accept its terms at https://huggingface.co/{hub_id}, then run `hf auth login` or set HF_TOKEN"
        raise ModelError(f"the model {hub_id} is gated: {advice}") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise ModelError(f"unknown model {hub_id!r}: there is no such folder, nor such a model on the hub") from error
    except ModelError:
        raise
    except Exception as error:  # the hub's client passes on the errors of its HTTP library and of the disk
        cause = " ".join(str(error.__cause__ or error).split())
        raise ModelError(f"cannot download the model {hub_id!r}: {cause}") from error
