"""Comparing a back end's paged kernels with the reference, and trusting Triton only once it has passed."""

import functools
import itertools
import logging
import math

import torch

from asr.kernels.cuda.backend import GpuKernels
from asr.kernels.pages import BlockTable, KVShape, span_tensor, spans_of
from asr.kernels.reference import Kernels

log = logging.getLogger("sayso")

HEAD_DIMS = (64, 128)
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}  # of the length of a query's result


@functools.cache
def open_gpu_kernels(device: torch.device, dtype: torch.dtype) -> GpuKernels:
    """Return Triton's kernels if they run and agree with the reference on this device, and otherwise torch's."""
    try:
        from asr.kernels.cuda.fused import TritonKernels

        kernels = TritonKernels(device, dtype)
        # Compiled kernels are shared, so the second round, which never splits attention, costs little.
        for checked in (kernels, TritonKernels(device, dtype, busy_programs=1)):
            for head_dim, causal in itertools.product(HEAD_DIMS, (True, False)):
                check_kernels(checked, head_dim, causal)
    except Exception as error:  # Triton may be missing, lack a C compiler, or not know the card
        log.warning("The Triton kernels cannot be used, so attention runs in plain torch, which is slower: %r", error)
        return GpuKernels(device, dtype)
    return kernels


def check_kernels(kernels: Kernels, head_dim: int, causal: bool, kv_heads: int = 2, shared_heads: int = 3) -> None:
    """Write scattered pages and attend to them: self pages if `causal`, else cross pages. Raises on a mismatch."""
    kv, generator = KVShape(2, kv_heads, head_dim), torch.Generator().manual_seed(0)
    layout = kernels.self_layout(kv) if causal else kernels.cross_layout(kv)
    pages = torch.full((12, *layout.shape), math.nan, dtype=layout.dtype)  # what is not written must not be read
    actual_pages, expected_pages = kernels.upload(pages.clone())[:, 1], pages[:, 1]

    # The second sequence forks from the first after two pages. The third has a single row.
    spans = functools.partial(spans_of, page_rows=layout.rows)
    first, fork, tail = [7, 2, 9, 0, 5], [7, 2, 4], [11, 3]
    first_rows, fork_rows = (4 if causal else 2) * layout.rows + 9, 2 * layout.rows + 3
    written = spans(first, start=0, stop=first_rows) + spans(fork, start=2 * layout.rows, stop=fork_rows)
    written += spans(tail, start=5, stop=layout.rows + 2)
    groups = [(7, spans(first, start=0, stop=first_rows)), (2, spans(fork, start=0, stop=fork_rows))]
    groups.append((1, spans(tail, start=5, stop=6)))
    if not causal:  # a short clip, and then repeated rows that start in the middle of a page
        groups.append((3, spans(first, start=0, stop=5) + spans(tail, start=5, stop=layout.rows + 2, repeats=3)))

    def draw(rows: int, *heads: int) -> torch.Tensor:
        return torch.randn(rows, *heads, head_dim, generator=generator).to(layout.dtype)

    keys_values = draw(sum(span.rows for span in written), 2, kv_heads)
    queries = draw(sum(count for count, _ in groups), kv_heads * shared_heads)
    block_table, reference = BlockTable.of(groups, causal), Kernels()
    reference.write(expected_pages, span_tensor(written), *keys_values.unbind(1))
    kernels.write(actual_pages, kernels.place(span_tensor(written)), *kernels.upload(keys_values).unbind(1))
    if not torch.equal(actual_pages.cpu().nan_to_num(1e3), expected_pages.nan_to_num(1e3)):
        raise ArithmeticError(f"the pages written differ from the reference's, with heads of {head_dim}")

    expected = reference.attend(queries, expected_pages, block_table)
    actual = kernels.attend(kernels.upload(queries), actual_pages, block_table.moved(kernels.place)).cpu()
    error = float(((actual - expected).norm(dim=1) / expected.norm(dim=1)).max())
    if not error < TOLERANCES[layout.dtype]:
        raise ArithmeticError(f"attention differs from the reference's by {error:.1e}, with heads of {head_dim}")
