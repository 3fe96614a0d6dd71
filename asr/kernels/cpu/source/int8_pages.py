"""Attention over int8 pages, read in place: the encoder's own, and the decoder's cross-attention.

One head of one page holds, with `depth` the head size padded to whole vectors:

    keys           strips of LANES rows, each [depth / 4, LANES, 4] bytes
    values         strips of LANES channels, each [PAGE_ROWS / 4, LANES, 4] bytes
    key scales     [PAGE_ROWS] float32
    key code sums  [PAGE_ROWS] float32
    key centre     [depth] float32: the page's mean key, taken out first because it would use up most of the range
    value scales   [depth] float32
"""

import math
from typing import Any

import numpy as np

from asr.kernels.cpu.source.codes import TINY, TOP_CODE, multiply, padded, quantise, store_codes, store_strip_rows
from asr.kernels.cpu.source.crew import spread
from asr.kernels.cpu.source.language import Bytes, Floats, Longs, export, inline, stack, view
from asr.kernels.cpu.source.vectors import (
    LANES,
    between,
    exp2,
    highest,
    larger,
    load,
    magnitude,
    nearest,
    splat,
    store,
    total,
)

PAGE_ROWS = 128
BLOCK_QUERIES = 48  # queries that use a page while it is in the cache
LOG2_TOP_CODE = np.float32(math.log2(TOP_CODE))
UNSEEN = np.float32(-1e30)


@inline
def _parts(page: Bytes, depth: int) -> tuple[Any, ...]:
    key_scales = view(page + 2 * PAGE_ROWS * depth, np.float32)
    key_centre = key_scales + 2 * PAGE_ROWS
    return page, page + PAGE_ROWS * depth, key_scales, key_scales + PAGE_ROWS, key_centre, key_centre + depth


@inline
def _write_keys(page: Bytes, source: Floats, stride: int, rows: int, head_dim: int) -> None:
    depth = padded(head_dim)
    keys, _, scales, code_sums, centre, _ = _parts(page, depth)
    for at in range(0, depth, LANES):
        sums = splat(0)
        for row in range(rows):
            sums = sums + load(source + row * stride + at, head_dim - at)
        store(centre + at, sums / rows, LANES)
    codes = stack(depth, np.uint8)
    for row in range(rows):
        key = source + row * stride
        largest = sums = splat(0)
        for at in range(0, depth, LANES):
            largest = larger(largest, magnitude(load(key + at, head_dim - at) - load(centre + at, LANES)))
        scales[row] = highest(largest) / np.float32(127) + TINY
        for at in range(0, depth, LANES):
            rounded = nearest((load(key + at, head_dim - at) - load(centre + at, LANES)) * (1 / scales[row]))
            store_codes(codes + at, rounded)
            sums = sums + rounded
        code_sums[row] = total(sums)
        column = view(keys + row // LANES * LANES * depth, np.uint32) + row % LANES
        for quad in range(depth // 4):
            column[quad * LANES] = view(codes, np.uint32)[quad]
    for row in range(rows, PAGE_ROWS):
        scales[row] = code_sums[row] = 0


@inline
def _write_values(page: Bytes, source: Floats, stride: int, rows: int, head_dim: int) -> None:
    depth = padded(head_dim)
    _, values, _, _, _, scales = _parts(page, depth)
    for at in range(0, depth, LANES):
        largest = splat(0)
        for row in range(rows):
            largest = larger(largest, magnitude(load(source + row * stride + at, head_dim - at)))
        scale = largest / 127 + TINY
        store(scales + at, scale, LANES)
        inverse, last = 1 / scale, rows - 1  # rows past the last repeat it, and never get any weight
        for row in range(0, rows, 4):
            store_strip_rows(
                values + at * PAGE_ROWS + row * LANES,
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
    page, rows = pages + spans[3 * span] * page_stride + head * head_stride, spans[3 * span + 2]
    at = span * PAGE_ROWS * stride + head * head_dim
    _write_keys(page, keys + at, stride, rows, head_dim)
    _write_values(page, values + at, stride, rows, head_dim)


@export
def write_int8(
    board: Longs,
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
    spread(board, _write_task, span_count * heads, arguments)


@inline
def _score(page: Bytes, start: int, stop: int, query_block: tuple, sums: Floats, scores: Floats) -> None:
    """scores [count, PAGE_ROWS] against the centred keys in rows `start` to `stop`, in powers of two."""
    codes, scales, offsets, count, depth = query_block
    keys, _, key_scales, key_code_sums, _, _ = _parts(page, depth)
    for at in range(start // LANES * LANES, stop, LANES):
        multiply(codes, depth, count, keys + at * depth, depth, sums)
        key_scale, key_code_sum = load(key_scales + at, LANES), load(key_code_sums + at, LANES)
        for query in range(count):
            score = (load(sums + query * LANES, LANES) * scales[query] + key_code_sum * offsets[query]) * key_scale
            if at < start or at + LANES > stop:
                score = between(score, start - at, stop - at, UNSEEN)
            store(scores + query * PAGE_ROWS + at, score, LANES)


@inline
def _weigh(scores: Floats, start: int, stop: int, weights: Bytes) -> tuple[Any, Any]:
    """Codes for one query's softmax weights, the page's best row getting the top code. Returns its score and the sum.

    Each page has its own scale, so a strong row elsewhere does not round this page's weights to nothing.
    """
    best, sums = splat(UNSEEN), splat(0)
    for at in range(start, stop, LANES):
        best = larger(best, load(scores + at, LANES))
    peak = highest(best)
    for at in range(start, stop, LANES):
        weight = nearest(exp2(load(scores + at, LANES) + (LOG2_TOP_CODE - peak)))
        store_codes(weights + at, weight)
        sums = sums + weight
    return peak, total(sums)


@inline
def _attend_task(task: int, source: tuple, pool: tuple, table: tuple, out: Floats) -> None:
    """One head for one block of a group's queries. Pages are merged as they come, by their peak scores."""
    queries, query_stride, heads, head_dim = source
    pages, page_stride, head_stride, kv_heads = pool
    groups, group_count, spans, blocks = table
    # Heads vary slowest, so that pages which groups share are still in the cache for the next group.
    head, group, block = task // (blocks * group_count), groups + task // blocks % group_count * 4, task % blocks
    first_query, count = group[0] + block * BLOCK_QUERIES, min(BLOCK_QUERIES, group[1] - block * BLOCK_QUERIES)
    if count <= 0:
        return
    queries = queries + first_query * query_stride + head * head_dim
    depth, to_log2 = padded(head_dim), np.float32(math.log2(math.e) / math.sqrt(head_dim))

    room = padded(BLOCK_QUERIES)
    codes, weights = stack(room * depth, np.uint8), stack(room * PAGE_ROWS, np.uint8)
    sums, scores = stack(room * LANES, np.float32), stack(room * PAGE_ROWS, np.float32)
    attended = stack(room * depth, np.float32)
    scales, offsets = stack(room, np.float32), stack(room, np.float32)
    peaks, page_peaks = stack(room, np.float32), stack(room, np.float32)
    masses, page_masses = stack(room, np.float32), stack(room, np.float32)
    old_shares, page_shares = stack(room, np.float32), stack(room, np.float32)
    for query in range(count):
        scale, offset = quantise(queries + query * query_stride, head_dim, codes + query * depth)
        scales[query], offsets[query], peaks[query], masses[query] = scale * to_log2, offset * to_log2, UNSEEN, 0
        for at in range(0, depth, LANES):
            store(attended + query * depth + at, splat(0), LANES)

    for index in range(group[2], group[2] + group[3]):
        span = spans + 3 * index
        page = pages + span[0] * page_stride + head * kv_heads // heads * head_stride
        _, values, _, _, key_centre, value_scales = _parts(page, depth)
        _score(page, span[1], span[1] + span[2], (codes, scales, offsets, count, depth), sums, scores)
        start, stop = span[1] // LANES * LANES, padded(span[1] + span[2])
        for query in range(count):
            centre_score = splat(0)
            for at in range(0, depth, LANES):
                channels = load(queries + query * query_stride + at, head_dim - at)
                centre_score = centre_score + channels * load(key_centre + at, LANES)
            peak, page_masses[query] = _weigh(scores + query * PAGE_ROWS, start, stop, weights + query * PAGE_ROWS)
            page_peaks[query] = peak + total(centre_score) * to_log2
        for at in range(0, count, LANES):  # here a lane is a query
            left = count - at
            old_peak, page_peak = load(peaks + at, left), load(page_peaks + at, left)
            new_peak = larger(old_peak, page_peak)
            old_share, page_share = exp2(old_peak - new_peak), exp2(page_peak - new_peak)
            store(masses + at, load(masses + at, left) * old_share + load(page_masses + at, left) * page_share, LANES)
            store(peaks + at, new_peak, LANES)
            store(old_shares + at, old_share, LANES)
            store(page_shares + at, page_share, LANES)
        for at in range(0, depth, LANES):
            multiply(weights + start, PAGE_ROWS, count, values + at * PAGE_ROWS + start * LANES, stop - start, sums)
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
    board: Longs,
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
    most_queries: int,
    out: Floats,
) -> None:
    blocks = (most_queries + BLOCK_QUERIES - 1) // BLOCK_QUERIES
    source, pool = (queries, query_stride, heads, head_dim), (pages, page_stride, head_stride, kv_heads)
    arguments = (source, pool, (groups, group_count, spans, blocks), out)
    spread(board, _attend_task, heads * group_count * blocks, arguments)
