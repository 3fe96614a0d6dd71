"""A float32 linear layer. Its weight is cut into tiles of `LANES` outputs, each stored as [inputs, LANES].

torch's product lays the weight out anew at every call, and then has to wake OpenMP's threads.
"""

import numpy as np

from asr.kernels.cpu.source.intrinsics import Floats, Longs, export, inline, stack
from asr.kernels.cpu.source.residual import store_output
from asr.kernels.cpu.source.thread_pool import parallel_for
from asr.kernels.cpu.source.vectors import LANES, load, prefetch, splat, store
from asr.kernels.layout import TILE_ROWS

BLOCK_ROWS = 16 * TILE_ROWS
PIECE_INPUTS = 4096 // LANES  # 16 kB of a tile, which stay in the first cache while a block's rows pass
TASK_WEIGHTS = 64 * 1024
LINE_FLOATS = 16


@inline
def add_products(rows: Floats, stride: int, step: int, last: int, piece: Floats, inputs: int, sums: Floats) -> None:
    """sums [TILE_ROWS, LANES] += rows x piece. A row's inputs are `step` apart. Rows beyond the `last` repeat it."""
    row1, row2 = rows + min(1, last) * stride, rows + min(2, last) * stride
    row3, row4, row5 = rows + min(3, last) * stride, rows + min(4, last) * stride, rows + min(5, last) * stride
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = splat(0)
    for index in range(inputs):
        for line in range(0, LANES, LINE_FLOATS):
            prefetch(piece + (index + PIECE_INPUTS) * LANES + line)
        weights, at = load(piece + index * LANES, LANES), index * step
        sum0, sum1, sum2 = sum0 + weights * rows[at], sum1 + weights * row1[at], sum2 + weights * row2[at]
        sum3, sum4, sum5 = sum3 + weights * row3[at], sum4 + weights * row4[at], sum5 + weights * row5[at]
    for row, part in enumerate((sum0, sum1, sum2, sum3, sum4, sum5)):
        store(sums + row * LANES, load(sums + row * LANES, LANES) + part, LANES)


@inline
def _multiply_block(task: int, tasks: tuple, source: tuple, matrix: tuple, destination: tuple) -> None:
    """Multiply one block of rows by a few tiles."""
    blocks, task_columns = tasks
    rows, stride, row_count, inputs = source
    tiles, bias, outputs = matrix
    first_row, first_column = task % blocks * BLOCK_ROWS, task // blocks * task_columns
    block_rows = min(BLOCK_ROWS, row_count - first_row)
    sums = stack(BLOCK_ROWS * LANES, np.float32)
    for column in range(first_column, min(first_column + task_columns, outputs), LANES):
        for row in range(min(block_rows + TILE_ROWS, BLOCK_ROWS)):
            store(sums + row * LANES, splat(0), LANES)
        for start in range(0, inputs, PIECE_INPUTS):
            piece, count = tiles + column * inputs + start * LANES, min(PIECE_INPUTS, inputs - start)
            for row in range(0, block_rows, TILE_ROWS):
                some_rows = rows + (first_row + row) * stride + start
                add_products(some_rows, stride, 1, block_rows - 1 - row, piece, count, sums + row * LANES)
        for row in range(block_rows):
            values = load(sums + row * LANES, LANES) + load(bias + column, outputs - column)
            store_output(values, first_row + row, column, outputs, destination)


@export
def float_linear(
    thread_pool: Longs,
    rows: Floats,  # [row_count, inputs]
    row_stride: int,
    row_count: int,
    inputs: int,
    tiles: Floats,
    bias: Floats,
    outputs: int,
    residual: Floats,
    residual_columns: int,  # `outputs`, or 1 for the same in each, or 0 for no residual
    out: Floats,  # [row_count, outputs]
) -> None:
    blocks = (row_count + BLOCK_ROWS - 1) // BLOCK_ROWS
    task_columns = max(1, TASK_WEIGHTS // (inputs * LANES)) * LANES
    tasks = blocks * ((outputs + task_columns - 1) // task_columns)
    source, result = (rows, row_stride, row_count, inputs), (residual, residual_columns, out)
    parallel_for(thread_pool, _multiply_block, tasks, ((blocks, task_columns), source, (tiles, bias, outputs), result))
