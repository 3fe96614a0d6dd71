"""Recording GPU work once as a CUDA graph, to run it again with a single launch."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Graph(NamedTuple):
    recording: "torch.cuda.CUDAGraph"
    output: Tensor

    def __call__(self) -> Tensor:
        """The result holds until any graph of the same `Recorder` runs."""
        self.recording.replay()
        return self.output


@functools.cache
def _side_stream() -> "torch.cuda.Stream":
    """The default stream cannot be recorded. One other will do, and each costs cuBLAS a workspace for good."""
    return torch.cuda.Stream()


class Recorder:
    """Its graphs share their memory, so the largest should be recorded first."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()

    @torch.inference_mode()
    def record(self, work: Callable[[], Tensor]) -> Graph:
        """`work` must read its inputs from tensors that stay in place, and never wait for the device."""
        recording, stream = torch.cuda.CUDAGraph(), _side_stream()
        torch.cuda.synchronize()
        # This outer block also puts the default stream back after a recording that failed.
        with torch.cuda.stream(stream):
            work()  # compiling kernels and making workspaces cannot be recorded
            with torch.cuda.graph(recording, pool=self._pool, stream=stream, capture_error_mode="thread_local"):
                output = work()
        return Graph(recording, output)
