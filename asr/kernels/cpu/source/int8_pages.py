"""Writing keys and values into int8 pages.

`asr.kernels.layout.int8_head_offsets` says what one head of a page holds.
"""

from typing import Any

import numpy as np

from asr.kernels.cpu.source.int8 import HAS_NARROW_SUMS, MAX_ACTIVATION, TINY, padded, store_bytes, store_tile_rows
from asr.kernels.cpu.source.intrinsics import Bytes, Floats, Longs, export, inline, stack, view
from asr.kernels.cpu.source.thread_pool import parallel_for
from asr.kernels.cpu.source.vectors import (
    LANES,
    Vector,
    load,
    magnitude,
    maximum,
    nearest,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from asr.kernels.cpu.source.x86_narrow_product import narrow_totals
from asr.kernels.layout import CROSS_PAGE_ROWS, NARROW_DEPTH, SPAN_FIELDS, int8_head_offsets, narrow_bound

NARROW_BOUND = narrow_bound(MAX_ACTIVATION)
head_offsets = inline(int8_head_offsets)


@inline
def head_parts(page: Bytes, depth: int) -> tuple[Any, ...]:
    """Return pointers to one head's keys, values, key scales, key sums, key centre and value scales."""
    ends = head_offsets(depth)
    key_scales, key_sums = view(page + ends[1], np.float32), view(page + ends[2], np.float32)
    key_centre, value_scales = view(page + ends[3], np.float32), view(page + ends[4], np.float32)
    return page, page + ends[0], key_scales, key_sums, key_centre, value_scales


@inline
def _narrow_reach(magnitudes: Vector, sums: Vector) -> Vector:
    """Return the least number that may become 127, given the totals of numbers that share a 16-bit sum."""
    larger_side = (magnitudes + magnitude(sums)) / 2  # of the positive and the negative numbers
    return larger_side * (127 / NARROW_BOUND)


@inline
def _narrow_reach_of_columns(source: Floats, stride: int, rows: int, columns: int) -> Vector:
    reach, last = splat(0), rows - 1  # rows past the last repeat it, so that the inner loop can be unrolled
    for step in range(0, rows, NARROW_DEPTH):
        for pair in range(0, 4, 2):
            magnitudes = sums = splat(0)
            for quad in range(0, NARROW_DEPTH, 4):
                first = load(source + min(step + quad + pair, last) * stride, columns)
                second = load(source + min(step + quad + pair + 1, last) * stride, columns)
                magnitudes, sums = magnitudes + (magnitude(first) + magnitude(second)), sums + (first + second)
            reach = maximum(reach, _narrow_reach(magnitudes, sums))
    return reach


@inline
def _write_keys(page: Bytes, source: Floats, stride: int, rows: int, head_dim: int) -> None:
    depth = padded(head_dim)
    keys, _, scales, key_sums, centre, _ = head_parts(page, depth)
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
            centred = load(key + at, head_dim - at) - load(centre + at, LANES)
            largest = maximum(largest, magnitude(centred))
            if HAS_NARROW_SUMS:
                largest = maximum(largest, _narrow_reach(narrow_totals(magnitude(centred)), narrow_totals(centred)))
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
    _, values, _, _, _, scales = head_parts(page, depth)
    for at in range(0, depth, LANES):
        largest = splat(0)
        for row in range(rows):
            largest = maximum(largest, magnitude(load(source + row * stride + at, head_dim - at)))
        if HAS_NARROW_SUMS:
            largest = maximum(largest, _narrow_reach_of_columns(source + at, stride, rows, head_dim - at))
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
