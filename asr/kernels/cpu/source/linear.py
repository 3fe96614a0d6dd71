"""An int8 linear layer, with the norm before it and the activation and residual after it in the same pass."""

import numpy as np

from asr.kernels.cpu.source.int8 import multiply, padded, quantise
from asr.kernels.cpu.source.intrinsics import Bytes, Floats, Longs, export, inline, is_null, stack, view
from asr.kernels.cpu.source.residual import store_output
from asr.kernels.cpu.source.thread_pool import parallel_for
from asr.kernels.cpu.source.vectors import LANES, activate, between, load, reduce_sum, splat, store
from asr.kernels.layout import ROW_SCALE_BYTES

QUANTISE_TASK_ROWS = 16
BLOCK_ROWS = 48  # whose sums are held at once
TASK_ROWS = 4 * BLOCK_ROWS  # that use a tile while it is in the cache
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
        store(out + at, standard * load(gain + at, width - at) + load(shift + at, width - at), width - at)


@export
def normalise(
    rows: Floats, row_stride: int, row_count: int, width: int, gain: Floats, shift: Floats, epsilon: float, out: Floats
) -> None:
    """A layer norm alone. `out` is [row_count, width]."""
    for index in range(row_count):
        _normalise(rows + index * row_stride, width, gain, shift, epsilon, out + index * width)


@inline
def _quantise_block(block: int, source: tuple, norm: tuple, quantised: Bytes) -> None:
    rows, row_stride, row_count, inputs = source
    gain, shift, epsilon = norm
    depth = padded(inputs)
    normalised = stack(depth, np.float32)
    for index in range(block * QUANTISE_TASK_ROWS, min((block + 1) * QUANTISE_TASK_ROWS, row_count)):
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
    task_row, first_column = task // tasks_per_block * TASK_ROWS, task % tasks_per_block * task_columns
    stop_row, stride = min(task_row + TASK_ROWS, row_count), depth + ROW_SCALE_BYTES
    sums = stack(BLOCK_ROWS * LANES, np.float32)
    for column in range(first_column, min(first_column + task_columns, outputs), LANES):
        weight_scale = load(columns + 3 * column, LANES)
        weight_sum = load(columns + 3 * column + LANES, LANES)
        bias = load(columns + 3 * column + 2 * LANES, LANES)
        for first_row in range(task_row, stop_row, BLOCK_ROWS):
            rows = min(BLOCK_ROWS, stop_row - first_row)
            multiply(quantised + first_row * stride, stride, rows, tiles + column * depth, depth, sums)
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
    blocks, depth = (row_count + TASK_ROWS - 1) // TASK_ROWS, padded(inputs)
    source = ((rows, row_stride, row_count, inputs), (gain, shift, epsilon), quantised)
    parallel_for(thread_pool, _quantise_block, (row_count + QUANTISE_TASK_ROWS - 1) // QUANTISE_TASK_ROWS, source)
    task_columns = padded(TASK_WEIGHT_BYTES // depth)
    tasks_per_block = (outputs + task_columns - 1) // task_columns
    tasks, matrix = (tasks_per_block, task_columns), (tiles, columns, outputs)
    arguments = (tasks, (quantised, row_count, depth), matrix, (activation, (residual, residual_columns, out)))
    parallel_for(thread_pool, _multiply_block, blocks * tasks_per_block, arguments)
