"""The Triton kernels against the reference: on a GPU if there is one, and otherwise through Triton's interpreter."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from asr.kernels.cuda.check import check_kernels
from asr.kernels.cuda.fused import TritonKernels
from asr.kernels.pages import BlockTable, KVShape, Span, span_tensor
from asr.kernels.reference import Kernels, Matrix, Norm

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# The interpreter's products are wrong in bfloat16.
DTYPES = [torch.float32, torch.float16, *([torch.bfloat16] if DEVICE.type == "cuda" else [])]
SHARED_MEMORY_BYTES = 99 * 1024  # the least of any card from sm_80 on


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("causal", [True, False], ids=["self", "cross"])
@pytest.mark.parametrize(
    ("head_dim", "kv_heads", "shared_heads", "busy_programs"),
    [(64, 2, 1, 1), (128, 1, 3, 24), (40, 2, 1, 16)],
    ids=["64", "128-grouped-split", "40-split"],
)
def test_ragged_shared_and_forked_pages(dtype, causal, head_dim, kv_heads, shared_heads, busy_programs):
    """`check_kernels` raises on a mismatch, as the next test shows."""
    check_kernels(TritonKernels(DEVICE, dtype, busy_programs), head_dim, causal, kv_heads, shared_heads)


@pytest.mark.parametrize("fault", ["write", "attend"])
def test_the_check_sees_a_fault(fault):
    class Faulty(Kernels):
        def write(self, pages, spans, keys, values):
            super().write(pages, spans[:-1] if fault == "write" else spans, keys, values)

        def attend(self, queries, pages, block_table):
            block_table.causal = False
            return super().attend(queries, pages, block_table)

    with pytest.raises(ArithmeticError, match={"write": "pages written", "attend": "attention differs"}[fault]):
        check_kernels(Faulty(), 64, causal=True)


def test_many_spans_with_padding_and_a_grid_made_for_fewer_queries():
    """As in a captured graph, whose grid knows nothing of the groups."""
    kernels, generator = TritonKernels(DEVICE, torch.float32, busy_programs=1), torch.Generator().manual_seed(0)
    spans = [Span(page, page % 16, 1) for page in range(131)]
    rows = torch.randn(len(spans), 1, 16, generator=generator)
    expected = torch.zeros(len(spans), *kernels.self_layout(KVShape(1, 1, 16)).shape[1:])
    actual, on_device = kernels.upload(expected.clone()), kernels.upload(rows)
    Kernels().write(expected, span_tensor(spans), rows, -rows)
    kernels.write(actual, kernels.place(span_tensor([*spans, Span(0, 0, 0)])), on_device, -on_device)
    assert torch.equal(actual.cpu(), expected)

    padded = BlockTable.of([(20, spans[-9:]), (0, ())]).moved(kernels.place)
    padded.max_queries = 1
    attended = kernels.attend(on_device[:21], actual, padded)[:20].cpu()
    torch.testing.assert_close(attended, Kernels().attend(rows[:20], expected, BlockTable.of([(20, spans[-9:])])))


def test_pages_beyond_32_bits_of_offset():
    kernels, rows = TritonKernels(DEVICE, torch.float16, busy_programs=1), torch.ones(1, 1, 16, device=DEVICE)
    pages = torch.empty(2**22 + 2, 2, 1, 16, 16, dtype=torch.float16, device=DEVICE)  # 4 GB, on a CPU never touched
    spans = [Span(len(pages) - 1, 0, 1)]
    kernels.write(pages, kernels.place(span_tensor(spans)), rows, 3 * rows)
    assert pages[-1, :, 0, 0, 0].tolist() == [1, 3]
    assert kernels.attend(rows, pages, BlockTable.of([(1, spans)]).moved(kernels.place)).tolist() == [[3] * 16]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_linear_keeps_rows_in_float32(dtype):
    kernels, generator = TritonKernels(DEVICE, dtype), torch.Generator().manual_seed(0)
    rows, weight, bias, gain = (torch.randn(shape, generator=generator) for shape in [(5, 32), (13, 32), 13, 32])
    residual = torch.full((5, 13), 1e5)  # beyond float16's range
    expected = Kernels().linear(rows, Matrix(weight, bias, 13), Norm(gain, gain, 1e-5), "gelu")
    rows, gain, matrix = kernels.upload(rows), kernels.upload(gain), Matrix(*kernels.pack(weight, bias), 13)
    actual = kernels.linear(rows, matrix, Norm(gain, gain, 1e-5), "gelu", kernels.upload(residual)).cpu()
    torch.testing.assert_close(actual - residual, expected, atol=0.1, rtol=0.02)
    assert kernels.linear(rows, matrix).dtype == torch.float32


@pytest.mark.system
@pytest.mark.parametrize("capability", [80, 90])
def test_they_compile_ahead_of_time(capability, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.kernels.cuda_compile", str(capability)]
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    compiled = [json.loads(line) for line in done.stdout.splitlines()]
    assert {kernel["name"] for kernel in compiled} == {"write", "attend", "join"}
    assert all(kernel["bytes"] and kernel["shared"] <= SHARED_MEMORY_BYTES for kernel in compiled)
