"""Attention over int8 pages, read in place: the encoder's own, and the decoder's cross-attention.

`asr.kernels.layout.int8_head_offsets` says what one head of a page holds.
"""

import math
from typing import Any

import numpy as np

from asr.kernels.cpu.source.int8 import MAX_ACTIVATION, TINY, multiply, padded, quantise, store_bytes, store_tile_rows
from asr.kernels.cpu.source.intrinsics import Bytes, Floats, Longs, export, inline, stack, view
from asr.kernels.cpu.source.thread_pool import parallel_for
from asr.kernels.cpu.source.vectors import (
    LANES,
    between,
    exp2,
    load,
    magnitude,
    maximum,
    nearest,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from asr.kernels.layout import CROSS_PAGE_ROWS, GROUP_FIELDS, SPAN_FIELDS, int8_head_offsets

BLOCK_QUERIES = 48  # queries that use a page while it is in the cache
LOG2_MAX_ACTIVATION = np.float32(math.log2(MAX_ACTIVATION))
MASKED = np.float32(-1e30)
_head_offsets = inline(int8_head_offsets)


@inline
def _head_parts(page: Bytes, depth: int) -> tuple[Any, ...]:
    """Return pointers to one head's keys, values, key scales, key sums, key centre and value scales."""
    ends = _head_offsets(depth)
    key_scales, key_sums = view(page + ends[1], np.float32), view(page + ends[2], np.float32)
    key_centre, value_scales = view(page + ends[3], np.float32), view(page + ends[4], np.float32)
    return page, page + ends[0], key_scales, key_sums, key_centre, value_scales


@inline
def _write_keys(page: Bytes, source: Floats, stride: int, rows: int, head_dim: int) -> None:
    depth = padded(head_dim)
    keys, _, scales, key_sums, centre, _ = _head_parts(page, depth)
    for at in range(0, depth, LANES):
        sums = splat(0)
        for row in range(rows):
            sums = sums + load(source + row * stride + at, head_dim - at)
        store(centre + at, sums / rows, LANES)
    quantised = stack(depth, np.uint8)
    for row in range(rows):
        key = source + row * stride
        largest = sums = splat(0)
        for at in range(0, depth, LANES):
            largest = maximum(largest, magnitude(load(key + at, head_dim - at) - load(centre + at, LANES)))
        scales[row] = reduce_max(largest) / np.float32(127) + TINY
        for at in range(0, depth, LANES):
            rounded = nearest((load(key + at, head_dim - at) - load(centre + at, LANES)) * (1 / scales[row]))
            store_bytes(quantised + at, rounded)
            sums = sums + rounded
        key_sums[row] = reduce_sum(sums)
        column = view(keys + row // LANES * LANES * depth, np.uint32) + row % LANES
        for quad in range(depth // 4):
            column[quad * LANES] = view(quantised, np.uint32)[quad]
    for row in range(rows, CROSS_PAGE_ROWS):
        scales[row] = key_sums[row] = 0


@inline
def _write_values(page: Bytes, source: Floats, stride: int, rows: int, head_dim: int) -> None:
    depth = padded(head_dim)
    _, values, _, _, _, scales = _head_parts(page, depth)
    for at in range(0, depth, LANES):
        largest = splat(0)
        for row in range(rows):
            largest = maximum(largest, magnitude(load(source + row * stride + at, head_dim - at)))
        scale = largest / 127 + TINY
        store(scales + at, scale, LANES)
        inverse, last = 1 / scale, rows - 1  # rows past the last repeat it, and never get any weight
        for row in range(0, rows, 4):
            store_tile_rows(
                values + at * CROSS_PAGE_ROWS + row * LANES,
                load(source + row * stride + at, head_dim - at) * inverse,
                load(source + min(row + 1, last) * stride + at, head_dim - at) * inverse,
                load(source + min(row + 2, last) * stride + at, head_dim - at) * inverse,
                load(source + min(row + 3, last) * stride + at, head_dim - at) * inverse,
            )


@inline
def _write_task(task: int, pool: tuple, spans: Longs, source: tuple) -> None:
    pages, page_stride, head_stride, heads = pool
    keys, values, stride, head_dim = source
    span, head = task // heads, task % heads
    page = pages + spans[SPAN_FIELDS * span] * page_stride + head * head_stride
    rows = spans[SPAN_FIELDS * span + 2]
    at = span * CROSS_PAGE_ROWS * stride + head * head_dim
    _write_keys(page, keys + at, stride, rows, head_dim)
    _write_values(page, values + at, stride, rows, head_dim)


@export
def write_int8(
    thread_pool: Longs,
    pages: Bytes,
    page_stride: int,
    head_stride: int,
    heads: int,
    spans: Longs,  # whole pages, but for the last
    span_count: int,
    keys: Floats,  # [rows, heads, head_dim]
    values: Floats,
    row_stride: int,
    head_dim: int,
) -> None:
    arguments = ((pages, page_stride, head_stride, heads), spans, (keys, values, row_stride, head_dim))
    parallel_for(thread_pool, _write_task, span_count * heads, arguments)


@inline
def _score(page: Bytes, start: int, stop: int, query_block: tuple, sums: Floats, scores: Floats) -> None:
    """scores [count, CROSS_PAGE_ROWS] against the centred keys in rows `start` to `stop`, in powers of two."""
    quantised, scales, offsets, count, depth = query_block
    keys, _, key_scales, key_sums, _, _ = _head_parts(page, depth)
    for at in range(start // LANES * LANES, stop, LANES):
        multiply(quantised, depth, count, keys + at * depth, depth, sums)
        key_scale, key_sum = load(key_scales + at, LANES), load(key_sums + at, LANES)
        for query in range(count):
            score = (load(sums + query * LANES, LANES) * scales[query] + key_sum * offsets[query]) * key_scale
            if at < start or at + LANES > stop:
                score = between(score, start - at, stop - at, MASKED)
            store(scores + query * CROSS_PAGE_ROWS + at, score, LANES)


@inline
def _softmax(scores: Floats, start: int, stop: int, weights: Bytes) -> tuple[Any, Any]:
    """Quantise one query's softmax weights over a page. Returns the best score and the weights' sum.

    Each page has its own scale, so a strong row elsewhere does not round this page's weights to nothing.
    """
    best, sums = splat(MASKED), splat(0)
    for at in range(start, stop, LANES):
        best = maximum(best, load(scores + at, LANES))
    peak = reduce_max(best)
    for at in range(start, stop, LANES):
        weight = nearest(exp2(load(scores + at, LANES) + (LOG2_MAX_ACTIVATION - peak)))
        store_bytes(weights + at, weight)
        sums = sums + weight
    return peak, reduce_sum(sums)


@inline
def _attend_task(task: int, source: tuple, pool: tuple, block_table: tuple, out: Floats) -> None:
    """Attend with one head, for a block of a group's queries. Pages are merged as they come, by their peak scores."""
    queries, query_stride, heads, head_dim = source
    pages, page_stride, head_stride, kv_heads = pool
    groups, group_count, spans, blocks = block_table
    # Heads vary slowest, so that pages which groups share are still in the cache for the next group.
    head, block = task // (blocks * group_count), task % blocks
    group = groups + task // blocks % group_count * GROUP_FIELDS
    first_query, count = group[0] + block * BLOCK_QUERIES, min(BLOCK_QUERIES, group[1] - block * BLOCK_QUERIES)
    if count <= 0:
        return
    queries = queries + first_query * query_stride + head * head_dim
    depth, to_log2 = padded(head_dim), np.float32(math.log2(math.e) / math.sqrt(head_dim))

    room = padded(BLOCK_QUERIES)
    quantised, weights = stack(room * depth, np.uint8), stack(room * CROSS_PAGE_ROWS, np.uint8)
    sums, scores = stack(room * LANES, np.float32), stack(room * CROSS_PAGE_ROWS, np.float32)
    attended = stack(room * depth, np.float32)
    scales, offsets = stack(room, np.float32), stack(room, np.float32)
    peaks, page_peaks = stack(room, np.float32), stack(room, np.float32)
    masses, page_masses = stack(room, np.float32), stack(room, np.float32)
    old_shares, page_shares = stack(room, np.float32), stack(room, np.float32)
    for query in range(count):
        scale, offset = quantise(queries + query * query_stride, head_dim, quantised + query * depth, MAX_ACTIVATION)
        scales[query], offsets[query] = scale * to_log2, offset * to_log2
        peaks[query], masses[query] = MASKED, 0
        for at in range(0, depth, LANES):
            store(attended + query * depth + at, splat(0), LANES)

    for index in range(group[2], group[2] + group[3]):
        span = spans + SPAN_FIELDS * index
        page = pages + span[0] * page_stride + head * kv_heads // heads * head_stride
        _, values, _, _, key_centre, value_scales = _head_parts(page, depth)
        _score(page, span[1], span[1] + span[2], (quantised, scales, offsets, count, depth), sums, scores)
        start, stop = span[1] // LANES * LANES, padded(span[1] + span[2])
        for query in range(count):
            centre_score = splat(0)
            for at in range(0, depth, LANES):
                channels = load(queries + query * query_stride + at, head_dim - at)
                centre_score = centre_score + channels * load(key_centre + at, LANES)
            peak, page_masses[query] = _softmax(
                scores + query * CROSS_PAGE_ROWS, start, stop, weights + query * CROSS_PAGE_ROWS
            )
            page_peaks[query] = peak + reduce_sum(centre_score) * to_log2
        for at in range(0, count, LANES):  # here a lane is a query
            left = count - at
            old_peak, page_peak = load(peaks + at, left), load(page_peaks + at, left)
            new_peak = maximum(old_peak, page_peak)
            old_share, page_share = exp2(old_peak - new_peak), exp2(page_peak - new_peak)
            store(masses + at, load(masses + at, left) * old_share + load(page_masses + at, left) * page_share, LANES)
            store(peaks + at, new_peak, LANES)
            store(old_shares + at, old_share, LANES)
            store(page_shares + at, page_share, LANES)
        for at in range(0, depth, LANES):
            multiply(
                weights + start,
                CROSS_PAGE_ROWS,
                count,
                values + at * CROSS_PAGE_ROWS + start * LANES,
                stop - start,
                sums,
            )
            value_scale = load(value_scales + at, LANES)
            for query in range(count):
                so_far = attended + query * depth + at
                from_page = load(sums + query * LANES, LANES) * value_scale * page_shares[query]
                store(so_far, load(so_far, LANES) * old_shares[query] + from_page, LANES)

    for query in range(count):
        row = out + ((first_query + query) * heads + head) * head_dim
        for at in range(0, depth, LANES):
            store(row + at, load(attended + query * depth + at, LANES) * (1 / masses[query]), head_dim - at)


@export
def attend_int8(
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
    max_queries: int,
    out: Floats,
) -> None:
    blocks = (max_queries + BLOCK_QUERIES - 1) // BLOCK_QUERIES
    source, pool = (queries, query_stride, heads, head_dim), (pages, page_stride, head_stride, kv_heads)
    arguments = (source, pool, (groups, group_count, spans, blocks), out)
    parallel_for(thread_pool, _attend_task, heads * group_count * blocks, arguments)
