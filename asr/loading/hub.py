"""Finding a model's folder, downloading it if need be."""

import logging
from pathlib import Path

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint
from asr.loading.registry import family_of, short_names

log = logging.getLogger("sayso")

_SMALL_FILES = ["*.json", "*.txt"]
# Repositories often hold the same weights several times over. The first form found is the one fetched.
_WEIGHT_FILES = ["model.safetensors", "model-*.safetensors", "pytorch_model.bin", "pytorch_model-*.bin"]


def find_model(name: str) -> Path:
    """`name` is a short name, a folder or a hub id. A model that has been downloaded is found with no network."""
    folder = Path(name).expanduser()
    hub_id = short_names().get(name, name)
    if folder.is_dir() and (hub_id == name or (folder / "config.json").exists()):
        return folder
    if hub_id.count("/") != 1 or hub_id.startswith((".", "/", "~")):
        raise ModelError(f"unknown model {name!r}: give a folder, a hub id, or one of {', '.join(short_names())}")
    return _downloaded(hub_id) or _download(hub_id)


def _downloaded(hub_id: str) -> Path | None:
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE, "--".join(["models", *hub_id.split("/")]))
    reference = repository / "refs" / "main"
    if not reference.exists():
        return None
    folder = repository / "snapshots" / reference.read_text().strip()
    return folder if _is_complete(folder) else None


def _is_complete(folder: Path) -> bool:
    """Not so if a download was interrupted, or if another program fetched only some of the files."""
    weights = next((found for pattern in _WEIGHT_FILES if (found := list(folder.glob(pattern)))), [])
    shards = int(weights[0].stem.rpartition("-of-")[2]) if weights and "-of-" in weights[0].stem else 1
    has_tokenizer = (folder / "tokenizer.json").exists() or (folder / "merges.txt").exists()
    return len(weights) == shards and has_tokenizer and (folder / "config.json").exists()


def _download(hub_id: str) -> Path:
    from huggingface_hub import errors, snapshot_download

    log.info("Downloading %s", hub_id)
    try:
        # The weights come last, so that a folder which has them has everything.
        folder = Path(snapshot_download(hub_id, allow_patterns=_SMALL_FILES, ignore_patterns="*/*"))
        family_of(Checkpoint(folder))
        for pattern in _WEIGHT_FILES:
            snapshot_download(hub_id, allow_patterns=pattern)
            if any(folder.glob(pattern)):
                break
        return folder
    except errors.GatedRepoError as error:
        advice = f"accept its terms at https://huggingface.co/{hub_id}, then run `hf auth login`"
        raise ModelError(f"the model {hub_id} is gated: {advice}") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise ModelError(f"unknown model {hub_id!r}: there is no such folder, nor such a model on the hub") from error
    except ModelError:
        raise
    except Exception as error:  # the hub's client passes on the errors of its HTTP library and of the disk
        cause = " ".join(str(error.__cause__ or error).split())
        raise ModelError(f"cannot download the model {hub_id!r}: {cause}") from error
