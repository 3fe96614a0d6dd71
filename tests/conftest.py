import os
import sys

import pytest

import asr

# isort: split
import torch

# Triton reads this as it is imported: with no GPU, its interpreter runs the CUDA kernels.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")

collect_ignore = [] if sys.platform == "linux" else ["gpu", "kernels/test_cuda.py"]  # Triton is for Linux alone


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report):
    """A worker cannot send captured text with a lone surrogate, as from a file name that is not UTF-8."""
    report.sections = [(name, text.encode(errors="backslashreplace").decode()) for name, text in report.sections]


@pytest.fixture(scope="session")
def base():
    """Whisper base with default settings."""
    with asr.Transcriber("base", device="cpu") as transcriber:
        yield transcriber


@pytest.fixture(scope="session")
def parakeet():
    """The real weights, 2.5 GB: for tests that are marked `system`."""
    with asr.Transcriber("parakeet", device="cpu") as transcriber:
        yield transcriber
