import pytest
import torch

from asr.kernels.cuda.check import open_gpu_kernels
from tests.gpu.simulated import SimulatedGpu


@pytest.fixture(autouse=True)
def unchecked_kernels():
    """What passed on one test's card says nothing of the next one's."""
    open_gpu_kernels.cache_clear()
    yield
    open_gpu_kernels.cache_clear()


@pytest.fixture
def simulated(monkeypatch):
    with SimulatedGpu(monkeypatch) as gpu:
        yield gpu


@pytest.fixture
def gpu(request):
    """The real card if there is one."""
    if not torch.cuda.is_available():
        request.getfixturevalue("simulated")


@pytest.fixture
def triton_gpu(monkeypatch):
    """A card on which the Triton kernels themselves run."""
    if torch.cuda.is_available():
        yield
    else:
        with SimulatedGpu(monkeypatch, interpret=True):
            yield
