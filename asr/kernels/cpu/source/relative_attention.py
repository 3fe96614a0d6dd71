"""Attention with relative positions, in float32.

A task takes one head and `LANES` queries. A lane is a query, so the softmax never has to look across a vector.
"""

import math

import numpy as np

from asr.kernels.cpu.source.float_linear import add_products
from asr.kernels.cpu.source.float_pages import HAS_FLOAT16
from asr.kernels.cpu.source.intrinsics import Floats, Longs, export, inline, stack, view
from asr.kernels.cpu.source.thread_pool import parallel_for
from asr.kernels.cpu.source.vectors import LANES, exp2, load, maximum, splat, store
from asr.kernels.layout import TILE_ROWS


@inline
def _clear(vectors: Floats, count: int) -> None:
    for index in range(count):
        store(vectors + index * LANES, splat(0), LANES)


@inline
def _lay_out_queries(queries: Floats, stride: int, count: int, head_dim: int, bias: Floats, tile: Floats) -> None:
    """Write [head_dim, LANES], scaled so that the scores are powers of two."""
    scale = np.float32(math.log2(math.e) / math.sqrt(head_dim))
    _clear(tile, head_dim)
    for query in range(count):
        for at in range(head_dim):
            tile[at * LANES + query] = (queries[query * stride + at] + bias[at]) * scale


@inline
def _score_distances(distances: tuple, first: int, count: int, tile: Floats, head_dim: int, scores: Floats) -> None:
    """Write [count, LANES], for the distances that start at the element `first`."""
    table, is_half, stride = distances
    room = head_dim + LANES
    rows = stack(TILE_ROWS * room, np.float32)
    _clear(scores, count + TILE_ROWS)
    for start in range(0, count, TILE_ROWS):
        for row in range(min(TILE_ROWS, count - start)):
            for at in range(0, head_dim, LANES):
                index, left = first + (start + row) * stride + at, head_dim - at
                if HAS_FLOAT16 and is_half:
                    part = load(view(table, np.uint16) + index, left)
                else:
                    part = load(table + index, left)
                store(rows + row * room + at, part, LANES)
        add_products(rows, room, 1, count - 1 - start, tile, head_dim, scores + start * LANES)


@inline
def _softmax(scores: Floats, keys: int, shares: Floats) -> None:
    """Turn the scores [keys, LANES] into weights, and write what makes each query's add up to one."""
    peak, mass = load(scores, LANES), splat(0)
    for key in range(keys):
        peak = maximum(peak, load(scores + key * LANES, LANES))
    for key in range(keys):
        weight = exp2(load(scores + key * LANES, LANES) - peak)
        store(scores + key * LANES, weight, LANES)
        mass = mass + weight
    store(shares, 1 / mass, LANES)


@inline
def _attend_task(task: int, sizes: tuple, source: tuple, distances: tuple, biases: tuple, out: Floats) -> None:
    rows, heads, head_dim, blocks = sizes
    queries, keys, values, stride = source
    head_start, first_query = task // blocks * head_dim, task % blocks * LANES
    count = min(LANES, rows - first_query)
    queries = queries + first_query * stride + head_start
    tile, shares = stack(head_dim * LANES, np.float32), stack(LANES, np.float32)
    scores, spare = stack((rows + TILE_ROWS) * LANES, np.float32), stack((rows + 2 * LANES) * LANES, np.float32)

    _lay_out_queries(queries, stride, count, head_dim, biases[1] + head_start, tile)
    first_distance = (rows - first_query - count) * distances[2] + head_start
    _score_distances(distances, first_distance, rows + count - 1, tile, head_dim, spare)
    _clear(scores, rows + TILE_ROWS)
    for key in range(rows):
        for query in range(count):
            scores[key * LANES + query] = spare[(count - 1 - query + key) * LANES + query]

    _lay_out_queries(queries, stride, count, head_dim, biases[0] + head_start, tile)
    for key in range(0, rows, TILE_ROWS):
        add_products(keys + key * stride + head_start, stride, 1, rows - 1 - key, tile, head_dim, scores + key * LANES)
    _softmax(scores, rows, shares)

    sums = stack(TILE_ROWS * LANES, np.float32)
    for at in range(0, head_dim, LANES):
        for key in range(rows):  # copied, since rows so far apart would crowd one part of the cache
            store(spare + key * LANES, load(values + key * stride + head_start + at, head_dim - at), LANES)
        for start in range(0, count, TILE_ROWS):
            _clear(sums, TILE_ROWS)
            add_products(scores + start, 1, LANES, count - 1 - start, spare, rows, sums)
            for query in range(start, min(start + TILE_ROWS, count)):
                attended = load(sums + (query - start) * LANES, LANES) * shares[query]
                store(out + (first_query + query) * heads * head_dim + head_start + at, attended, head_dim - at)


@export
def attend_relative(
    thread_pool: Longs,
    queries: Floats,  # [rows, heads, head_dim], as are keys and values
    keys: Floats,
    values: Floats,
    stride: int,
    rows: int,
    heads: int,
    head_dim: int,
    distances: Floats,  # [2 * rows - 1, heads, head_dim]
    is_half: int,  # whether the distances are float16
    content_bias: Floats,
    distance_bias: Floats,
    out: Floats,
) -> None:
    blocks = (rows + LANES - 1) // LANES
    sizes, source = (rows, heads, head_dim, blocks), (queries, keys, values, stride)
    arguments = (sizes, source, (distances, is_half, heads * head_dim), (content_bias, distance_bias), out)
    parallel_for(thread_pool, _attend_task, heads * blocks, arguments)
