"""Fun-ASR-Nano at its published size, with random weights, against funasr.

    python -m benchmarks.funasr_speed make FOLDER
    python -m benchmarks.funasr_speed oracle FOLDER --dtype fp32
    python -m benchmarks.funasr_speed sayso FOLDER --dtype int8

The clips, the number of tokens and the timing are those of `benchmarks.families`. It needs the test dependencies.
"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import torch

from benchmarks import families
from benchmarks.harness import run
from tests.models.funasr.reference import PUBLISHED, PUBLISHED_QWEN, Reference


def make(folder: Path) -> None:
    """Write a checkpoint of the published size: in bfloat16 and without the CTC head, as on the hub."""
    with torch.device("meta"):
        reference = Reference(folder, PUBLISHED, PUBLISHED_QWEN)
    reference.model.bfloat16().to_empty(device="cpu").llm.tie_weights()
    reference.redraw(seed=0).save()


def oracle(folder: Path, dtype: Literal["fp32", "bf16"] = "fp32", threads: int = 2) -> None:
    """Time funasr. `dtype` is that of its language model."""
    torch.set_num_threads(threads)
    with TemporaryDirectory() as scratch:
        reference = Reference(Path(scratch), PUBLISHED, PUBLISHED_QWEN)
    reference.model.load_state_dict(torch.load(folder / "model.pt", mmap=True)["state_dict"])

    def decode(recordings: Sequence[np.ndarray], tokens: int) -> list[int]:
        results = reference.transcribe(recordings, tokens, {"min_new_tokens": tokens}, language="英文", llm_dtype=dtype)
        return [len(result["tokens"]) for result in results]

    families.report(decode, model="funasr", engine="oracle", dtype=dtype)


def sayso(folder: Path, dtype: Literal["float32", "int8"] = "int8", threads: int = 2) -> None:
    """Load the model, which includes the profile run, and time the engine."""
    families.sayso("funasr", folder, dtype, threads)


if __name__ == "__main__":
    run(make, oracle, sayso)
