"""Compiles the Triton kernels for a card that need not be there, as the back end launches them.

    python -m tests.kernels.cuda_compile 90

It is a program of its own, because a process that interprets Triton cannot also compile it.
"""

import functools
import json
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget

from asr.kernels.cuda import paged
from asr.kernels.cuda.fused import TritonKernels
from asr.kernels.pages import BlockTable, KVShape, span_tensor, spans_of

CASES = [("float16", 64, "self"), ("float16", 64, "cross"), ("bfloat16", 128, "self"), ("float32", 128, "cross")]


class AbsentCard:
    def __init__(self, capability):
        self.capability = capability

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_only(run, *arguments, grid, warmup, **keywords):
    kernel = run(*arguments, grid=grid, warmup=True, **keywords)
    print(json.dumps({"name": kernel.name, "bytes": len(kernel.asm["cubin"]), "shared": kernel.metadata.shared}))


def main(capability):
    triton.runtime.driver.set_active(AbsentCard(capability))
    for kernel in (paged.write, paged.attend, paged.join):
        kernel.run = functools.partial(compile_only, kernel.run)
    for dtype, head_dim, pool in CASES:
        kernels = TritonKernels(torch.device("cpu"), getattr(torch, dtype))
        layout = getattr(kernels, f"{pool}_layout")(KVShape(1, 2, head_dim))
        pages, rows = torch.empty(1, *layout.shape[1:], dtype=layout.dtype), torch.empty(3, 2, head_dim)
        spans = spans_of([0], layout.rows, 0, 3)
        kernels.write(pages, span_tensor(spans), rows, rows)
        kernels.attend(rows, pages, BlockTable.of([(3, spans)], causal=pool == "self"))


if __name__ == "__main__":
    main(int(sys.argv[1]))
