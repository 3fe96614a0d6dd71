"""The checkpoints on which the approximations have been measured. Any other runs without them.

`python -m benchmarks.padding MODEL --add` writes a checkpoint's entry in measured.json.
"""

import json
from pathlib import Path
from typing import NamedTuple

import torch
import xxhash

from asr.layers.checkpoint import Checkpoint

TABLE = Path(__file__).with_name("measured.json")
FINGERPRINT_ROWS = 4


class Measured(NamedTuple):
    model: str
    is_scout: bool  # the rows of an utterance show its own language. Turbo's show that of the whole window
    repeats: int  # the rows of the padding that each of its sample stands for
    register_rows: list[int]


def measured(checkpoint: Checkpoint) -> Measured | None:
    entry = json.loads(TABLE.read_bytes()).get(fingerprint(checkpoint))
    return entry and Measured(**entry)


def fingerprint(checkpoint: Checkpoint) -> str:
    """Return a digest that any fine-tuning changes, and that a conversion to float16 or to int8 does not."""
    config, digest = checkpoint.settings("config.json"), xxhash.xxh3_64()
    for side in ("encoder", "decoder"):
        for part in ("self_attn.q_proj", "self_attn.v_proj", "fc1"):
            name = f"model.{side}.layers.{config.get(f'{side}_layers', 0) - 1}.{part}.weight"
            if name in checkpoint:
                rows = checkpoint.tensors[name]()[:FINGERPRINT_ROWS].float()
                digest.update(
                    (rows * (127 / rows.abs().amax(1, keepdim=True))).round().to(torch.int8).numpy().tobytes()
                )
    return digest.hexdigest()
