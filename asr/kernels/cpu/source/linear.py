"""An int8 linear layer, with the norm before it and the activation and residual after it in the same pass."""

import numpy as np

from asr.kernels.cpu.source.int8 import multiply, padded, quantise
from asr.kernels.cpu.source.intrinsics import Bytes, Floats, Longs, export, inline, is_null, stack, view
from asr.kernels.cpu.source.residual import store_output
from asr.kernels.cpu.source.thread_pool import parallel_for
from asr.kernels.cpu.source.vectors import LANES, activate, between, load, reduce_sum, splat, store
from asr.kernels.layout import ROW_SCALE_BYTES

BLOCK_ROWS = 48  # rows that use a tile while it is in the cache
TASK_WEIGHT_BYTES = 64 * 1024


@inline
def _normalise(row: Floats, width: int, gain: Floats, shift: Floats, epsilon: float, out: Floats) -> None:
    sums = squares = splat(0)
    for at in range(0, width, LANES):
        sums = sums + load(row + at, width - at)
    mean = reduce_sum(sums) / np.float32(width)
    for at in range(0, width, LANES):
        centred = between(load(row + at, width - at) - mean, 0, width - at, 0)
        squares = squares + centred * centred
    inverse = 1 / np.sqrt(reduce_sum(squares) / width + epsilon)
    for at in range(0, width, LANES):
        standard = (load(row + at, width - at) - mean) * inverse
        store(out + at, standard * load(gain + at, width - at) + load(shift + at, width - at), LANES)


@inline
def _quantise_block(block: int, source: tuple, norm: tuple, quantised: Bytes) -> None:
    rows, row_stride, row_count, inputs = source
    gain, shift, epsilon = norm
    depth = padded(inputs)
    normalised = stack(depth, np.float32)
    for index in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, row_count)):
        row = rows + index * row_stride
        if not is_null(gain):
            _normalise(row, inputs, gain, shift, epsilon, normalised)
            row = normalised
        quantised_row = quantised + index * (depth + ROW_SCALE_BYTES)
        scaling = view(quantised_row + depth, np.float32)
        scaling[0], scaling[1] = quantise(row, inputs, quantised_row, 255)


@inline
def _multiply_block(task: int, tasks: tuple, source: tuple, matrix: tuple, result: tuple) -> None:
    """Multiply one block of rows by a few tiles."""
    tasks_per_block, task_columns = tasks
    quantised, row_count, depth = source
    tiles, columns, outputs = matrix
    activation, destination = result
    first_row, first_column = task // tasks_per_block * BLOCK_ROWS, task % tasks_per_block * task_columns
    rows, stride = min(BLOCK_ROWS, row_count - first_row), depth + ROW_SCALE_BYTES
    sums = stack(BLOCK_ROWS * LANES, np.float32)
    for column in range(first_column, min(first_column + task_columns, outputs), LANES):
        multiply(quantised + first_row * stride, stride, rows, tiles + column * depth, depth, sums)
        weight_scale = load(columns + 3 * column, LANES)
        weight_sum = load(columns + 3 * column + LANES, LANES)
        bias = load(columns + 3 * column + 2 * LANES, LANES)
        for row in range(rows):
            scaling = view(quantised + (first_row + row) * stride + depth, np.float32)
            values = (load(sums + row * LANES, LANES) * scaling[0] + weight_sum * scaling[1]) * weight_scale + bias
            store_output(activate(values, activation), first_row + row, column, outputs, destination)


@export
def linear(
    thread_pool: Longs,
    rows: Floats,  # [row_count, inputs]
    row_stride: int,
    row_count: int,
    inputs: int,
    gain: Floats,  # null for no norm
    shift: Floats,
    epsilon: float,
    quantised: Bytes,  # scratch: [row_count + TILE_ROWS, padded inputs + ROW_SCALE_BYTES]
    tiles: Bytes,
    columns: Floats,  # [tiles, (scale, sum of weights, bias), LANES]
    outputs: int,
    activation: int,
    residual: Floats,  # [row_count, residual_columns], which may be `out`
    residual_columns: int,  # `outputs`, 1, or 0 for none
    out: Floats,  # [row_count, outputs]
) -> None:
    blocks, depth = (row_count + BLOCK_ROWS - 1) // BLOCK_ROWS, padded(inputs)
    parallel_for(
        thread_pool, _quantise_block, blocks, ((rows, row_stride, row_count, inputs), (gain, shift, epsilon), quantised)
    )
    task_columns = padded(TASK_WEIGHT_BYTES // depth + 1) if blocks < 4 else padded(8 * TASK_WEIGHT_BYTES // depth + 1)
    tasks_per_block = (outputs + task_columns - 1) // task_columns
    tasks, matrix = (tasks_per_block, task_columns), (tiles, columns, outputs)
    arguments = (tasks, (quantised, row_count, depth), matrix, (activation, (residual, residual_columns, out)))
    parallel_for(thread_pool, _multiply_block, blocks * tasks_per_block, arguments)
