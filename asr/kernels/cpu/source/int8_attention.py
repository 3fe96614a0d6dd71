"""Attention over int8 pages, read in place: the encoder's own, and the decoder's cross-attention.

A task takes one head and a block of queries through the pages. Each stage loops over the queries by itself, so that
the processor can work on several at once.
"""

import math

import numpy as np

from asr.kernels.cpu.source.int8 import MAX_ACTIVATION, multiply, padded, quantise, store_bytes
from asr.kernels.cpu.source.int8_pages import head_offsets, head_parts
from asr.kernels.cpu.source.intrinsics import Bytes, Floats, Longs, export, inline, stack
from asr.kernels.cpu.source.thread_pool import parallel_for
from asr.kernels.cpu.source.vectors import (
    LANES,
    between,
    exp2,
    load,
    maximum,
    nearest,
    prefetch,
    reduce_max,
    reduce_sum,
    rough_exp2,
    splat,
    store,
)
from asr.kernels.layout import CROSS_PAGE_ROWS, GROUP_FIELDS, SPAN_FIELDS

BLOCK_QUERIES = 48  # queries that use a page while it is in the cache
LOG2_MAX_ACTIVATION = np.float32(math.log2(MAX_ACTIVATION))
MASKED = np.float32(-1e30)
LINE_BYTES = 64


@inline
def _prefetch_quarter(page: Bytes, size_bytes: int, quarter: int) -> None:
    """Fetch a part of the next page, so that memory is read while the arithmetic goes on."""
    for at in range(size_bytes // 4 * quarter, size_bytes // 4 * (quarter + 1), LINE_BYTES):
        prefetch(page + at)


@inline
def _multiply_keys(page: Bytes, span: Longs, block: tuple, scores: Floats) -> None:
    """Write the products with the centred keys: [CROSS_PAGE_ROWS / LANES, BLOCK_QUERIES, LANES]."""
    quantised, _, _, count, depth = block
    for at in range(span[1] // LANES * LANES, span[1] + span[2], LANES):
        multiply(quantised, depth, count, page + at * depth, depth, scores + at * BLOCK_QUERIES)


@inline
def _scale_scores(page: Bytes, start: int, stop: int, block: tuple, scores: Floats, peaks: Floats) -> None:
    """Turn the products into scores in powers of two, masked outside rows `start` to `stop`, and find their peaks."""
    _, scales, offsets, count, depth = block
    _, _, key_scales, key_sums, _, _ = head_parts(page, depth)
    for query in range(count):
        best = splat(MASKED)
        for at in range(0, CROSS_PAGE_ROWS, LANES):
            own = scores + at * BLOCK_QUERIES + query * LANES
            score = load(own, LANES) * scales[query] + load(key_sums + at, LANES) * offsets[query]
            score = score * load(key_scales + at, LANES)
            if start > 0 or stop < CROSS_PAGE_ROWS:
                score = between(score, start - at, stop - at, MASKED)
            store(own, score, LANES)
            best = maximum(best, score)
        peaks[query] = reduce_max(best)


@inline
def _softmax(scores: Floats, count: int, peaks: Floats, weights: Bytes, masses: Floats) -> None:
    """Quantise the softmax weights [count, CROSS_PAGE_ROWS], and sum each query's.

    Each page has its own scale, so a strong row elsewhere does not round this page's weights to nothing.
    """
    for query in range(count):
        shift, sums = LOG2_MAX_ACTIVATION - peaks[query], splat(0)
        for at in range(0, CROSS_PAGE_ROWS, LANES):
            weight = nearest(rough_exp2(load(scores + at * BLOCK_QUERIES + query * LANES, LANES) + shift))
            store_bytes(weights + query * CROSS_PAGE_ROWS + at, weight)
            sums = sums + weight
        masses[query] = reduce_sum(sums)


@inline
def _add_centre_scores(key_centre: Floats, scaled_queries: Floats, count: int, depth: int, peaks: Floats) -> None:
    for query in range(count):
        products = splat(0)
        for at in range(0, depth, LANES):
            products = products + load(scaled_queries + query * depth + at, LANES) * load(key_centre + at, LANES)
        peaks[query] += reduce_sum(products)


@inline
def _merge_peaks(count: int, so_far: tuple, page: tuple, shares: tuple) -> None:
    """Bring the pages so far and this one to one peak, and note by what each must be scaled. A lane is a query."""
    (peaks, masses), (page_peaks, page_masses), (old_shares, page_shares) = so_far, page, shares
    for at in range(0, count, LANES):
        left = count - at
        old_peak, page_peak = load(peaks + at, left), load(page_peaks + at, left)
        new_peak = maximum(old_peak, page_peak)
        old_share, page_share = exp2(old_peak - new_peak), exp2(page_peak - new_peak)
        store(masses + at, load(masses + at, left) * old_share + load(page_masses + at, left) * page_share, LANES)
        store(peaks + at, new_peak, LANES)
        store(old_shares + at, old_share, LANES)
        store(page_shares + at, page_share, LANES)


@inline
def _add_values(page: Bytes, span: Longs, weighting: tuple, sums: Floats, attended: Floats) -> None:
    weights, (old_shares, page_shares), count, depth = weighting
    _, values, _, _, _, value_scales = head_parts(page, depth)
    start, stop = span[1] // LANES * LANES, padded(span[1] + span[2])
    for at in range(0, depth, LANES):
        tile = values + at * CROSS_PAGE_ROWS + start * LANES
        multiply(weights + start, CROSS_PAGE_ROWS, count, tile, stop - start, sums)
        value_scale = load(value_scales + at, LANES) * np.float32(span[3])
        for query in range(count):
            so_far = attended + query * depth + at
            from_page = load(sums + query * LANES, LANES) * value_scale * page_shares[query]
            store(so_far, load(so_far, LANES) * old_shares[query] + from_page, LANES)


@inline
def _attend_task(task: int, source: tuple, pool: tuple, block_table: tuple, out: Floats) -> None:
    """Attend with one head, for a block of a group's queries. Pages are merged as they come, by their peak scores."""
    queries, query_stride, heads, head_dim = source
    pages, page_stride, head_stride, kv_heads = pool
    groups, group_count, spans, blocks = block_table
    # Heads vary slowest, so that pages which groups share are still in the cache for the next group.
    head, block_index = task // (blocks * group_count), task % blocks
    group = groups + task // blocks % group_count * GROUP_FIELDS
    first_query = group[0] + block_index * BLOCK_QUERIES
    count = min(BLOCK_QUERIES, group[0] + group[1] - first_query)
    if count <= 0:
        return
    queries = queries + first_query * query_stride + head * head_dim
    pages = pages + head * kv_heads // heads * head_stride
    depth, to_log2 = padded(head_dim), np.float32(math.log2(math.e) / math.sqrt(head_dim))

    room = padded(BLOCK_QUERIES)
    quantised, weights = stack(room * depth, np.uint8), stack(room * CROSS_PAGE_ROWS, np.uint8)
    scaled_queries, attended = stack(BLOCK_QUERIES * depth, np.float32), stack(BLOCK_QUERIES * depth, np.float32)
    scores = stack(BLOCK_QUERIES * CROSS_PAGE_ROWS, np.float32)
    scales, offsets = stack(room, np.float32), stack(room, np.float32)
    peaks, page_peaks = stack(room, np.float32), stack(room, np.float32)
    masses, page_masses = stack(room, np.float32), stack(room, np.float32)
    shares = stack(room, np.float32), stack(room, np.float32)
    for at in range(0, count, LANES):
        store(peaks + at, splat(MASKED), LANES)
        store(masses + at, splat(0), LANES)
    for query in range(count):
        row = queries + query * query_stride
        scale, offset = quantise(row, head_dim, quantised + query * depth, MAX_ACTIVATION)
        scales[query], offsets[query] = scale * to_log2, offset * to_log2
        for at in range(0, depth, LANES):
            store(scaled_queries + query * depth + at, load(row + at, head_dim - at) * to_log2, LANES)
            store(attended + query * depth + at, splat(0), LANES)

    block, last = (quantised, scales, offsets, count, depth), group[2] + group[3] - 1
    for index in range(group[2], last + 1):
        span = spans + SPAN_FIELDS * index
        page = pages + span[0] * page_stride
        next_page = pages + spans[SPAN_FIELDS * min(index + 1, last)] * page_stride
        next_bytes = head_offsets(depth)[5] if index < last else 0
        _prefetch_quarter(next_page, next_bytes, 0)
        _multiply_keys(page, span, block, scores)
        _prefetch_quarter(next_page, next_bytes, 1)
        _scale_scores(page, span[1], span[1] + span[2], block, scores, page_peaks)
        _softmax(scores, count, page_peaks, weights, page_masses)
        for query in range(count):
            page_masses[query] *= span[3]
        _prefetch_quarter(next_page, next_bytes, 2)
        _add_centre_scores(head_parts(page, depth)[4], scaled_queries, count, depth, page_peaks)
        _merge_peaks(count, (peaks, masses), (page_peaks, page_masses), shares)
        _prefetch_quarter(next_page, next_bytes, 3)
        _add_values(page, span, (weights, shares, count, depth), scores, attended)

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
