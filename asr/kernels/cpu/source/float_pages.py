"""Attention over float32 or float16 pages, read in place. A page is [2, heads, rows, head_dim]."""

import math
from typing import Any

import numpy as np

from asr.kernels.cpu.source.intrinsics import TARGET, Bytes, Floats, Longs, export, inline, stack, view
from asr.kernels.cpu.source.thread_pool import parallel_for
from asr.kernels.cpu.source.vectors import LANES, between, exp2, load, prefetch, reduce_sum, splat, store
from asr.kernels.layout import GROUP_FIELDS, SPAN_FIELDS

HAS_FLOAT16 = TARGET.has_float16
LINE_FLOAT16S = 32


@inline
def _write(pages: Any, pool: tuple, spans: Longs, span_count: int, source: tuple) -> None:
    page_stride, head_stride, heads = pool
    keys, values, row_stride, head_dim = source
    for index in range(span_count):
        span = spans + SPAN_FIELDS * index
        for row in range(span[1], span[1] + span[2]):
            for head in range(heads):
                slot = pages + span[0] * page_stride + head * head_stride + row * head_dim
                for at in range(0, head_dim, LANES):
                    left = head_dim - at
                    store(slot + at, load(keys + head * head_dim + at, left), left)
                    store(slot + heads * head_stride + at, load(values + head * head_dim + at, left), left)
            keys, values = keys + row_stride, values + row_stride


@export
def write_float(
    is_float16: int,
    pages: Bytes,
    page_stride: int,
    head_stride: int,
    heads: int,
    spans: Longs,
    span_count: int,
    keys: Floats,  # [rows, heads, head_dim]
    values: Floats,
    row_stride: int,
    head_dim: int,
) -> None:
    pool, source = (page_stride, head_stride, heads), (keys, values, row_stride, head_dim)
    if HAS_FLOAT16 and is_float16:
        _write(view(pages, np.uint16), pool, spans, span_count, source)
    else:
        _write(view(pages, np.float32), pool, spans, span_count, source)


@inline
def _repeat(weights: Floats, spans: Longs, span_count: int) -> np.float32:
    """Multiply the weights of repeated rows, and return what that adds to their sum."""
    first, added = 0, np.float32(0)
    for index in range(span_count):
        span = spans + SPAN_FIELDS * index
        for row in range(first, first + span[2] * (span[3] > 1)):
            added += weights[row] * np.float32(span[3] - 1)
            weights[row] *= span[3]
        first += span[2]
    return added


@inline
def _attend_task(task: int, pages: Any, source: tuple, pool: tuple, block_table: tuple, out: Floats) -> None:
    """Attend with one head, for one group's queries."""
    queries, query_stride, heads, head_dim = source
    page_stride, head_stride, kv_heads = pool
    groups, spans, causal = block_table
    group, head = groups + task // heads * GROUP_FIELDS, task % heads
    keys = pages + head * kv_heads // heads * head_stride
    values = keys + kv_heads * head_stride
    to_log2 = np.float32(math.log2(math.e) / math.sqrt(head_dim))

    row_count = 0
    for index in range(group[2], group[2] + group[3]):
        row_count += spans[SPAN_FIELDS * index + 2]
    places, weights = stack(row_count, np.int64), stack(row_count + LANES, np.float32)
    row = 0
    for index in range(group[2], group[2] + group[3]):
        span = spans + SPAN_FIELDS * index
        for page_row in range(span[1], span[1] + span[2]):
            places[row] = span[0] * page_stride + page_row * head_dim
            for at in range(0, head_dim, LINE_FLOAT16S):  # the pages lie too far apart for the processor to foresee
                prefetch(view(keys + places[row] + at, np.uint8))
                prefetch(view(values + places[row] + at, np.uint8))
            row += 1

    for index in range(group[1]):
        query = queries + (group[0] + index) * query_stride + head * head_dim
        visible = row_count - (group[1] - 1 - index) * causal
        peak = np.float32(-1e30)
        for row in range(visible):
            products = splat(0)
            for at in range(0, head_dim, LANES):
                products = products + load(query + at, head_dim - at) * load(keys + places[row] + at, head_dim - at)
            weights[row] = reduce_sum(products)
            peak = max(peak, weights[row])
        masses = splat(0)
        for at in range(0, visible, LANES):
            weight = between(exp2((load(weights + at, visible - at) - peak) * to_log2), 0, visible - at, 0)
            store(weights + at, weight, LANES)
            masses = masses + weight
        mass = reduce_sum(masses) + _repeat(weights, spans + SPAN_FIELDS * group[2], group[3])
        for at in range(0, head_dim, LANES):
            attended = splat(0)
            for row in range(visible):
                attended = attended + load(values + places[row] + at, head_dim - at) * weights[row]
            store(out + ((group[0] + index) * heads + head) * head_dim + at, attended / mass, head_dim - at)


@export
def attend_float(
    thread_pool: Longs,
    queries: Floats,  # [queries, heads, head_dim]
    query_stride: int,
    heads: int,
    head_dim: int,
    pages: Bytes,
    page_stride: int,
    head_stride: int,
    kv_heads: int,
    groups: Longs,
    group_count: int,
    spans: Longs,
    causal: int,
    is_float16: int,
    out: Floats,
) -> None:
    source, pool = (queries, query_stride, heads, head_dim), (page_stride, head_stride, kv_heads)
    block_table = (groups, spans, causal)
    if HAS_FLOAT16 and is_float16:
        parallel_for(
            thread_pool, _attend_task, group_count * heads, (view(pages, np.uint16), source, pool, block_table, out)
        )
    else:
        parallel_for(
            thread_pool, _attend_task, group_count * heads, (view(pages, np.float32), source, pool, block_table, out)
        )
