"""The compiled kernels against the reference, on the machine that is about to use them.

It runs as a process of its own, since wrong machine code may well crash. To cover a new kernel, add a `case`.
"""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from asr.core.children import exit_with_parent
from asr.kernels.attention import PagedAttention
from asr.kernels.cpu.backend import FloatKernels, Int8Kernels
from asr.kernels.cpu.target import Target, chosen_target
from asr.kernels.masks import PAST_ALL_TOKENS, TokenMask
from asr.kernels.pages import BlockTable, KVShape, PageLayout, Span, span_tensor, spans_of
from asr.kernels.reference import Activation, DecoderLayerWeights, Filters, Kernels, Matrix, Norm, Projection
from asr.kernels.relative_attention import RelativePositions

THREADS = 2  # enough to put the thread pool to work

Work = Callable[[Kernels], Tensor]


class Case(NamedTuple):
    work: Work
    int8_tolerance: float
    float_tolerance: float


CASES: list[Case] = []


def case(int8_tolerance: float, float_tolerance: float = 1e-4) -> Callable[[Work], Work]:
    """Register work that returns [rows, width] from any back end. Its random numbers are the same for each.

    A tolerance is how far a row may lie from the reference's, as a share of that row's length.
    """

    def register(work: Work) -> Work:
        CASES.append(Case(work, int8_tolerance, float_tolerance))
        return work

    return register


@case(int8_tolerance=0.04)
def linear_layers(kernels: Kernels) -> Tensor:
    inputs, outputs = 1100, 203  # neither fills its last vector, and a row takes more than a page of stack
    matrix = Matrix(*kernels.pack(torch.randn(outputs, inputs) / inputs**0.5, torch.randn(outputs)), outputs)
    norm = Norm(torch.rand(inputs) + 0.5, torch.randn(inputs), 1e-5)
    results = [kernels.linear(torch.randn(rows, inputs) + 1, matrix) for rows in (1, 2, 3, 4, 5, 200)]
    activations: tuple[Activation, ...] = ("gelu", "silu", "relu")
    for activation in activations:
        results.append(kernels.linear(torch.randn(55, inputs), matrix, norm, activation, torch.randn(55, outputs)))
    results.append(kernels.linear(torch.randn(7, inputs), matrix, residual=torch.randn(7, 1)))
    return torch.cat(results)


@case(int8_tolerance=1e-4)
def layer_norm(kernels: Kernels) -> Tensor:
    return kernels.normalise(torch.randn(9, 300)[:, :203] + 3, Norm(torch.rand(203) + 0.5, torch.randn(203), 1e-5))


@case(int8_tolerance=1e-4)
def lstm_cells(kernels: Kernels) -> Tensor:
    gates = torch.randn(3, 4 * 203) * torch.tensor([[0.1], [3], [200]])  # the last row saturates
    return torch.cat(kernels.step_lstm(gates, torch.randn(3, 300)[:, :203]))


@case(int8_tolerance=0.01)
def largest_products(kernels: Kernels) -> Tensor:
    """Sums that are too narrow saturate or wrap around here."""
    signs = torch.tensor([1.0, -1.0]).repeat(8)[:, None]
    rows = signs[:2].repeat(1, 5120)
    rows[:, 0] = 0
    return kernels.linear(rows, Matrix(*kernels.pack(signs.repeat(1, 5120), torch.zeros(16)), 16))


@case(int8_tolerance=0.02)
def largest_attention_products(kernels: Kernels) -> Tensor:
    """The same for keys that equal a query, and for equal values under even weights."""
    layout = kernels.cross_layout(KVShape(1, 1, 64))
    pages, spans = torch.zeros(1, *layout.shape, dtype=layout.dtype)[:, 0], spans_of([0], layout.rows, 0, 64)
    signs = torch.tensor([1.0, -1.0]).repeat_interleave(32)
    keys, values = signs[:, None].repeat(1, 64), signs[:, None] * signs + 3
    kernels.write(pages, span_tensor(spans), keys[:, None], values[:, None])
    queries = torch.tensor([1.0, -1.0, 0.0]).view(3, 1, 1).repeat(1, 1, 64)
    return kernels.attend(queries, pages, BlockTable.of([(3, spans)]))


@case(int8_tolerance=0.005)
def self_attention(kernels: Kernels) -> Tensor:
    return _attention(kernels, kernels.self_layout, causal=True)


@case(int8_tolerance=0.05)
def cross_attention(kernels: Kernels) -> Tensor:
    return _attention(kernels, kernels.cross_layout, causal=False)


@case(int8_tolerance=0.05)
def decoder_layers(kernels: Kernels) -> Tensor:
    kv, width, tokens, audio_rows = KVShape(layers=2, heads=3, head_dim=40), 120, 19, 100
    norm = Norm(torch.rand(width) + 0.5, torch.randn(width) / 4, 1e-5)

    def matrix(inputs: int, outputs: int) -> Matrix:
        return Matrix(*kernels.pack(torch.randn(outputs, inputs) / inputs**0.5, torch.randn(outputs)), outputs)

    def layer() -> DecoderLayerWeights:
        own = Projection(matrix(width, 3 * width), norm), Projection(matrix(width, width))
        cross = Projection(matrix(width, width), norm), Projection(matrix(width, width))
        feed_forward = Projection(matrix(width, 500), norm, "gelu"), Projection(matrix(500, width))
        return DecoderLayerWeights(*own, *cross, *feed_forward)

    own, cross = kernels.self_layout(kv), kernels.cross_layout(kv)
    self_pages, cross_pages = (torch.zeros(2, *each.shape, dtype=each.dtype).unbind(1) for each in (own, cross))
    slots, audio = _backwards(own, 2, 0, tokens), _backwards(cross, 2, 0, audio_rows)
    for pages in cross_pages:
        kernels.write(pages, span_tensor(audio), *torch.randn(2, audio_rows, kv.heads, kv.head_dim))
    self_table, cross_table = BlockTable.of([(tokens, slots)], causal=True), BlockTable.of([(tokens, audio)])
    attention = PagedAttention(kernels, self_pages, span_tensor(slots), self_table, cross_pages, cross_table)
    layers = [layer() for _ in range(kv.layers)]
    hidden = kernels.decoder_layers(layers, kv.heads)(torch.randn(tokens, width), attention)
    return torch.cat([hidden, attention.cross_queries[1].flatten(1)])


@case(int8_tolerance=1e-4)
def relative_attention(kernels: Kernels) -> Tensor:
    results, heads, head_dim = [], 2, 72
    table_dtype = torch.float16 if kernels.quantised else torch.float32
    for rows, dtype in ((1, torch.float32), (64, torch.float32), (149, table_dtype)):
        distances = torch.randn(2 * rows - 1, heads, head_dim).half().to(dtype)
        queries, keys, values = torch.randn(1, rows, 3, heads, head_dim).unbind(2)
        positions = RelativePositions(distances, *torch.randn(2, heads, head_dim))
        results.append(kernels.attend_relative(queries, keys, values, positions, None))
    return torch.cat(results)


@case(int8_tolerance=1e-4)
def convolutions(kernels: Kernels) -> Tensor:
    channels = 72
    first, second = (Filters(torch.randn(3, 3, channels), torch.randn(channels)) for _ in range(2))
    results = [
        kernels.convolve_gated(
            torch.randn(1, 101, 2 * channels), Filters(torch.randn(9, channels), first.bias), "silu"
        ),
        kernels.convolve_gated(torch.randn(1, 3, 2 * channels), Filters(torch.randn(33, channels), None), None),
    ]
    for frames, bins in ((2, 8), (21, 13), (24, 80)):
        results.append(kernels.halve(torch.randn(frames, bins, 1), first, "relu", second).flatten(0, 1))
        results.append(kernels.halve(torch.randn(frames, bins, channels), first).flatten(0, 1))
    return torch.cat(results)


@case(int8_tolerance=1e-4)
def top_logprobs(kernels: Kernels) -> Tensor:
    suppressed = torch.arange(0, 1000, 7)
    masks = [
        TokenMask(suppressed),
        TokenMask(suppressed, [range(300), range(990, PAST_ALL_TOKENS)]),
        TokenMask(suppressed, favoured=range(200, 901)),
        TokenMask(suppressed, favoured=range(200, 202)),
    ]
    logits = torch.randn(len(masks), 1003) * 2
    values, tokens = kernels.top_logprobs(logits, masks, 6)
    return torch.cat([values, tokens / 100, logits.exp() * 100], dim=1)


def _attention(kernels: Kernels, layout_of: Callable[[KVShape], PageLayout], causal: bool) -> Tensor:
    results = []
    for heads, kv_heads, head_dim in ((3, 3, 64), (4, 2, 128), (2, 1, 24)):
        layout = layout_of(KVShape(1, kv_heads, head_dim))
        keys, values = torch.randn(401, 2, kv_heads, head_dim).unbind(1)
        keys += 4  # real keys share a large offset
        count = layout.pages_for(len(keys))
        rubbish = torch.full((count, layout.size_bytes), 255, dtype=torch.uint8)  # what is not written must not count
        pages = rubbish.view(layout.dtype).view(count, *layout.shape)[:, 0]
        kernels.write(pages, span_tensor(_backwards(layout, count, 0, 401)), keys, values)
        groups = [(1, 0, 1), (5, 0, 401), (30, 70, 299), (3, 129, 140)]  # queries, first row, last row + 1
        spans = [(queries, _backwards(layout, count, *rows)) for queries, *rows in groups]
        _, whole = spans[1]
        whole[1] = whole[1]._replace(repeats=1 if causal else 24)
        table = BlockTable.of(spans, causal)
        results.append(kernels.attend(torch.randn(39, heads, head_dim), pages, table))
    return torch.cat(results, dim=1)


def _backwards(layout: PageLayout, page_count: int, start: int, stop: int) -> list[Span]:
    return spans_of(range(page_count)[::-1], layout.rows, start, stop)


def compare(each: Case, kernels: Kernels) -> None:
    """Raise unless the kernels give the reference's result."""
    torch.manual_seed(0)
    expected = each.work(Kernels())
    torch.manual_seed(0)
    error = float(((each.work(kernels) - expected).norm(dim=-1) / expected.norm(dim=-1)).max())
    if not error < (each.int8_tolerance if kernels.quantised else each.float_tolerance):  # NaN fails too
        raise ArithmeticError(f"the result is {error:.1e} away from the reference's")


@torch.inference_mode()
def check(target: Target, compiled: bytes) -> None:
    """Run every case in float32 and int8. Each is first named on standard output, in case it crashes."""
    for backend in (FloatKernels, Int8Kernels) if target.max_activation else (FloatKernels,):
        kernels = backend(target, compiled, THREADS)
        for each in CASES:
            print(f"{each.work.__name__} in {kernels.name}", flush=True)
            compare(each, kernels)
        kernels.close()


def _exit_after(crash: threading.ExceptHookArgs) -> None:
    """On Windows a worker's crash is an exception in its thread, and the others would wait for it for ever."""
    print(f"{crash.exc_type.__name__}: {crash.exc_value}", file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    exit_with_parent()
    threading.excepthook = _exit_after
    torch.set_num_threads(1)
    check(chosen_target(), Path(sys.argv[1]).read_bytes())
