"""CTranslate2's model.bin, which faster-whisper runs: in float32, 16 bits, int16 or int8."""

import math
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import torch
from torch import Tensor

from asr.core.errors import ModelError
from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint, first_found, opening

MODEL_FILE = "model.bin"
FILES = [("tokenizer.json", "vocabulary.json", "vocabulary.txt"), (MODEL_FILE,)]

_VERSIONS = range(4, 7)  # of the file format
_DTYPES = (torch.float32, torch.int8, torch.int16, torch.int32, torch.float16, torch.bfloat16)
_NORMS = {"self_attention": "self_attn", "attention": "encoder_attn", "ffn": "final"}
# Each of a layer's matrices, and the projections that are stacked in it.
_LINEARS = {
    "self_attention/linear_0": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "self_attention/linear_1": ("self_attn.out_proj",),
    "attention/linear_0": ("encoder_attn.q_proj",),
    "attention/linear_1": ("encoder_attn.k_proj", "encoder_attn.v_proj"),
    "attention/linear_2": ("encoder_attn.out_proj",),
    "ffn/linear_0": ("fc1",),
    "ffn/linear_1": ("fc2",),
}


class Variable(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    offset_bytes: int
    scale: "Variable | None" = None  # what an integer weight was multiplied by: for each row, or for all


def recognises(folder: Path) -> bool:
    """Whether this is CTranslate2's layout. Its config.json tells, unless the original's has replaced it."""
    is_the_only_form = (folder / MODEL_FILE).exists() and not first_found(folder, *WEIGHT_FILES)
    return is_the_only_form or "suppress_ids" in Checkpoint(folder).settings("config.json")


def read(folder: Path) -> Checkpoint:
    path, stored = folder / MODEL_FILE, Checkpoint(folder)
    if not path.exists():
        raise ModelError(f"{folder} is a CTranslate2 model, but it lacks {MODEL_FILE}")
    with opening(path), path.open("rb") as file:
        variables = _read_index(file)
        config = _config(path, variables)
    own = stored.settings("config.json")
    config |= {"suppress_tokens": own.get("suppress_ids"), "alignment_heads": own.get("alignment_heads")}
    return Checkpoint(folder, dict(_readers(path, variables, config)), {"config.json": config})


def _read_index(file: BinaryIO) -> dict[str, Variable]:
    def take(count: int) -> bytes:
        if len(data := file.read(count)) < count:
            raise ValueError("it is cut short")
        return data

    def numbers(codes: str) -> tuple[int, ...]:
        return struct.unpack(f"<{codes}", take(struct.calcsize(f"<{codes}")))

    def string() -> str:
        return take(numbers("H")[0])[:-1].decode(errors="replace")

    if numbers("I")[0] not in _VERSIONS:
        raise ValueError(f"it is not a CTranslate2 model of version {_VERSIONS[0]} to {_VERSIONS[-1]}")
    if (spec := string()) != "WhisperSpec":
        raise ValueError(f"of CTranslate2's models only Whisper is supported, and this is a {spec[:40]!r}")
    variables = {}
    for _ in range(numbers("II")[1]):  # the spec's revision, then the count
        name, shape = string(), numbers(f"{numbers('B')[0]}I")
        dtype_id, size_bytes = numbers("BI")
        if dtype_id >= len(_DTYPES) or size_bytes != math.prod(shape) * _DTYPES[dtype_id].itemsize:
            raise ValueError("it is damaged")
        variables[name] = Variable(shape, _DTYPES[dtype_id], file.tell())
        file.seek(size_bytes, 1)
    variables = {name: each._replace(scale=variables.get(f"{name}_scale")) for name, each in variables.items()}
    aliases = [(string(), string()) for _ in range(numbers("I")[0])]
    return variables | {alias: variables[target] for alias, target in aliases}


def _config(path: Path, variables: dict[str, Variable]) -> dict[str, Any]:
    vocabulary, width = variables["decoder/embeddings/weight"].shape
    config = {
        "model_type": "whisper",
        "vocab_size": vocabulary,
        "d_model": width,
        "num_mel_bins": variables["encoder/conv1/weight"].shape[1],
        "max_source_positions": variables["encoder/position_encodings/encodings"].shape[0],
        "max_target_positions": variables["decoder/position_encodings/encodings"].shape[0],
        "tie_word_embeddings": variables["decoder/projection/weight"] == variables["decoder/embeddings/weight"],
    }
    for half in ("encoder", "decoder"):
        feed_forwards = [name for name in variables if name.startswith(half) and name.endswith("ffn/linear_0/weight")]
        config[f"{half}_layers"] = len(feed_forwards)
        config[f"{half}_ffn_dim"] = variables[f"{half}/layer_0/ffn/linear_0/weight"].shape[0]
        config[f"{half}_attention_heads"] = int(_read_variable(path, variables[f"{half}/num_heads"]))
    return config


def _readers(
    path: Path, variables: dict[str, Variable], config: dict[str, Any]
) -> Iterator[tuple[str, Callable[[], Tensor]]]:
    suffixes = {"weight": "weight", "gamma": "weight", "encodings": "weight", "bias": "bias", "beta": "bias"}
    for module, parts in _modules(config):
        for stored_suffix, suffix in suffixes.items():
            if variable := variables.get(f"{module}/{stored_suffix}"):
                for index, part in enumerate(parts):
                    yield f"{part}.{suffix}", partial(_read_part, path, variable, index, len(parts))


def _modules(config: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Yield each module's name in CTranslate2, and the names of its parts in transformers."""
    yield "encoder/conv1", ["model.encoder.conv1"]
    yield "encoder/conv2", ["model.encoder.conv2"]
    yield "decoder/embeddings", ["model.decoder.embed_tokens"]
    yield "decoder/projection", ["proj_out"]
    for half in ("encoder", "decoder"):
        yield f"{half}/position_encodings", [f"model.{half}.embed_positions"]
        yield f"{half}/layer_norm", [f"model.{half}.layer_norm"]
        for index in range(config[f"{half}_layers"]):
            stored, layer = f"{half}/layer_{index}", f"model.{half}.layers.{index}"
            for block, name in _NORMS.items():
                yield f"{stored}/{block}/layer_norm", [f"{layer}.{name}_layer_norm"]
            for linear, parts in _LINEARS.items():
                yield f"{stored}/{linear}", [f"{layer}.{part}" for part in parts]


def _read_part(path: Path, variable: Variable, index: int, parts: int) -> Tensor:
    tensor = _read_variable(path, variable).chunk(parts)[index]
    if variable.scale is None:
        return tensor
    scale = _read_variable(path, variable.scale).expand(variable.shape[0]).chunk(parts)[index]
    return tensor / scale.view(-1, *[1] * (tensor.dim() - 1))


def _read_variable(path: Path, variable: Variable) -> Tensor:
    tensor = torch.empty(variable.shape, dtype=variable.dtype)
    with path.open("rb") as file:
        file.seek(variable.offset_bytes)
        file.readinto(tensor.view(-1).view(torch.uint8).numpy().data)
    return tensor
