"""The tensors of model.pt. funasr's trainer may leave the frozen ones out, and keeps LoRA factors unmerged."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint, Readers

MODEL_FILE = "model.pt"
DEFAULT_LORA_ALPHA = 32
_PARTS = ("audio_encoder.", "audio_adaptor.", "llm.")


def trained_tensors(checkpoint: Checkpoint, config: dict[str, Any]) -> Readers:
    if (checkpoint.folder / MODEL_FILE).is_dir():
        raise ModelError(
            f"{checkpoint.folder / MODEL_FILE} is a folder of DeepSpeed's shards: merge them into one file"
        )
    readers = dict(checkpoint.readers(MODEL_FILE))
    left_out = [part for part in _PARTS if not any(name.startswith(part) for name in readers)]
    if initial := config.get("init_param"):
        path = checkpoint.folder / initial
        if path.is_file():
            readers = {**Checkpoint(path.parent).readers_of(path), **readers}
        elif left_out:
            raise ModelError(f"{MODEL_FILE} has no {left_out[0]}* tensors, and the init_param that has is gone: {path}")
    alpha = (config["llm_conf"].get("lora_conf") or {}).get("lora_alpha", DEFAULT_LORA_ALPHA)
    for layer in [name.removesuffix(".lora_A") for name in readers if name.endswith(".lora_A")]:
        parts = (readers[f"{layer}.{part}"] for part in ("weight", "lora_A", "lora_B"))
        readers[f"{layer}.weight"] = partial(_merged, alpha, *parts)
    return readers


def _merged(alpha: float, *parts: Callable[[], Tensor]) -> Tensor:
    weight, down, up = (read().float() for read in parts)
    return torch.addmm(weight, up, down, alpha=alpha / len(down))
