"""A published checkpoint's files, read as they are. No code from a model's folder ever runs."""

import json
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from asr.core.errors import ModelError


def _read_tensor(path: Path, name: str) -> Tensor:
    # Opened anew each time: one lasting map would keep the whole file resident beside the quantised weights.
    with safe_open(path, "pt") as file:
        return file.get_tensor(name)


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def settings(self, file_name: str) -> dict[str, Any]:
        """A JSON file's contents, or nothing if there is no such file."""
        path = self.folder / file_name
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise ModelError(f"{path} is not a JSON object: {error}") from error

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def tensor(self, name: str, *shape: int) -> Tensor:
        if name not in self:
            raise ModelError(f"the checkpoint in {self.folder} has no tensor {name}")
        tensor = self._readers[name]()
        if tensor.shape != shape:
            raise ModelError(f"{name} in {self.folder} has shape {tuple(tensor.shape)}, where {shape} is needed")
        return tensor

    @cached_property
    def _readers(self) -> dict[str, Callable[[], Tensor]]:
        paths = sorted(self.folder.glob("model*.safetensors")) or sorted(self.folder.glob("pytorch_model*.bin"))
        # Some repositories hold a second copy in another precision, such as model.fp32-00001-of-00002.safetensors.
        paths = [path for path in paths if "." not in path.stem] or paths
        if not paths:
            raise ModelError(f"{self.folder} has no weights (model.safetensors or pytorch_model.bin)")
        readers: dict[str, Callable[[], Tensor]] = {}
        for path in paths:
            try:
                if path.suffix == ".safetensors":
                    with safe_open(path, "pt") as file:
                        readers |= {name: partial(_read_tensor, path, name) for name in file.offset_keys()}
                else:
                    tensors = torch.load(path, map_location="cpu", weights_only=True)
                    readers |= {name: tensor.detach for name, tensor in tensors.items()}
            except Exception as error:  # each reader has errors of its own for a damaged file
                raise ModelError(f"cannot read the weights in {path}: {str(error).splitlines()[0]}") from error
        return readers
