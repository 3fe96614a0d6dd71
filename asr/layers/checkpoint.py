"""A published checkpoint's files, read as they are. No code from a model's folder ever runs."""

import argparse
import errno
import json
import pickle
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from asr.core.errors import ModelError

# Tensors by name, each read when it is called. A family renames or derives tensors by making a new such mapping.
Readers = Mapping[str, Callable[[], Tensor]]

# Repositories often hold the same weights several times over. The first form found is the one used.
WEIGHT_FILES = ("model.safetensors", "model-*.safetensors", "pytorch_model.bin", "pytorch_model-*.bin")
_WRAPPERS = ("state_dict", "model_state_dict", "model")  # where training scripts put the tensors in a pickle
_DAMAGED = "it is damaged, cut short, or no checkpoint"


def first_found(folder: Path, *patterns: str) -> list[Path]:
    """Return the files of the first pattern that has any."""
    return next((found for pattern in patterns if (found := sorted(folder.glob(pattern)))), [])


def require(config: dict[str, Any], **supported: object) -> None:
    """Refuse settings that would make it another network than ours. One that is left out is taken to be ours."""
    for setting, value in supported.items():
        if config.get(setting) not in (None, value):
            raise ModelError(f"cannot run a model whose {setting} is {config[setting]!r}: only {value!r} is supported")


def _read_tensor(path: Path, name: str) -> Tensor:
    # Opened anew each time: one lasting map would keep the whole file resident beside the quantised weights.
    with safe_open(path, "pt") as file:
        return file.get_tensor(name)


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading this file into an error that names it."""
    try:
        yield
    except pickle.UnpicklingError as error:  # torch's own message advises loading the file unsafely
        refused = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"it holds more than tensors and settings: {refused[1]}" if refused else _DAMAGED
        raise ModelError(f"cannot read the weights in {path}: {cause}") from error
    except Exception as error:  # each reader has errors of its own for a damaged file
        cause = str(error).partition("\n")[0] or type(error).__name__
        seeks_outside = isinstance(error, OSError) and error.errno == errno.EINVAL
        if "zip archive" in cause or seeks_outside or isinstance(error, EOFError | LookupError):
            cause = _DAMAGED
        raise ModelError(f"cannot read the weights in {path}: {cause}") from error


class Checkpoint:
    """A model's folder. Its tensors are those of `WEIGHT_FILES`, unless other `readers` are given.

    `settings` stand in for the JSON files of those names.
    """

    def __init__(
        self, folder: Path, readers: Readers | None = None, settings: Mapping[str, dict[str, Any]] | None = None
    ) -> None:
        self.folder = self.tokenizer_folder = folder
        self._given_settings = settings or {}
        self._given_readers = readers
        self._pickles: dict[Path, dict[str, Any]] = {}

    def settings(self, file_name: str) -> dict[str, Any]:
        """Return a JSON file's contents, or nothing if there is no such file."""
        if file_name in self._given_settings:
            return self._given_settings[file_name]
        path = self.folder / file_name
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise ModelError(f"{path} is not a JSON object: {error}") from error

    def unpickle(self, file_name: str | Path) -> dict[str, Any]:
        """Return what `torch.save` wrote, provided that it is only tensors, plain values and `argparse.Namespace`s."""
        path = self.folder / file_name
        if path not in self._pickles:
            with opening(path), torch.serialization.safe_globals([argparse.Namespace]):
                contents = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
                self._pickles[path] = dict(contents)
        return self._pickles[path]

    def readers(self, *patterns: str) -> Readers:
        """Return the tensors in the safetensors files or pickles of the first pattern that has any."""
        paths = first_found(self.folder, *patterns)
        if not paths:
            raise ModelError(f"{self.folder} has no weights ({' or '.join(patterns)})")
        return {name: read for path in paths for name, read in self.readers_of(path).items()}

    def __contains__(self, name: str) -> bool:
        return name in self.tensors

    def tensor(self, name: str, *shape: int) -> Tensor:
        if name not in self:
            raise ModelError(f"the checkpoint in {self.folder} has no tensor {name}")
        tensor = self.tensors[name]()
        if tensor.dtype.itemsize == 1:  # its scales are elsewhere, and without them the model would write nonsense
            scheme = "FP8" if tensor.is_floating_point() else "8-bit integers"
            raise ModelError(f"{name} in {self.folder} is quantised to {scheme}: use the model that it was made from")
        if tensor.shape != shape:
            raise ModelError(f"{name} in {self.folder} has shape {tuple(tensor.shape)}, where {shape} is needed")
        return tensor

    @cached_property
    def tensors(self) -> Readers:
        return self.readers(*WEIGHT_FILES) if self._given_readers is None else self._given_readers

    def readers_of(self, path: Path) -> Readers:
        if path.suffix == ".safetensors":
            with opening(path), safe_open(path, "pt") as file:
                return {name: partial(_read_tensor, path, name) for name in file.offset_keys()}
        contents = self.unpickle(path.relative_to(self.folder))
        tensors = next((contents[key] for key in _WRAPPERS if isinstance(contents.get(key), dict)), contents)
        # Training on several GPUs puts "module." before every name.
        return {name.removeprefix("module."): each.detach for name, each in tensors.items() if isinstance(each, Tensor)}
