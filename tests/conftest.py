import os

import pytest

import asr

# isort: split
import torch

# Triton reads this as it is imported: with no GPU, its interpreter runs the CUDA kernels.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture(scope="session")
def base():
    """Whisper base with default settings."""
    with asr.Transcriber("base", device="cpu") as transcriber:
        yield transcriber
