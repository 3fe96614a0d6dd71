"""A conformer's depthwise convolutions, in float32. A lane is a channel."""

import numpy as np

from asr.kernels.cpu.source.intrinsics import Floats, Longs, export, inline, is_null, stack
from asr.kernels.cpu.source.thread_pool import parallel_for
from asr.kernels.cpu.source.vectors import LANES, Vector, activate, gate, load, splat, store

BLOCK_ROWS = 96


@inline
def _convolve_block(task: int, source: tuple, filters: tuple, activation: int, out: Floats) -> None:
    halves, rows, channels, columns = source
    taps, tap_count, bias = filters
    first_row, column = task // columns * BLOCK_ROWS, task % columns * LANES
    count, left = min(BLOCK_ROWS, rows - first_row), channels - column
    gated, own_taps = stack((BLOCK_ROWS + tap_count) * LANES, np.float32), stack(tap_count * LANES, np.float32)
    for tap in range(tap_count):
        store(own_taps + tap * LANES, load(taps + tap * channels + column, left), LANES)
    for index in range(count + tap_count - 1):
        row = first_row + index - tap_count // 2
        at = halves + 2 * row * channels + column
        values = gate(load(at, left), load(at + channels, left)) if 0 <= row < rows else splat(0)
        store(gated + index * LANES, values, LANES)
    for index in range(count):
        sums = splat(0) if is_null(bias) else load(bias + column, left)
        for tap in range(tap_count):
            sums = sums + load(gated + (index + tap) * LANES, LANES) * load(own_taps + tap * LANES, LANES)
        store(out + (first_row + index) * channels + column, activate(sums, activation), left)


@export
def convolve_gated(
    thread_pool: Longs,
    halves: Floats,  # [rows, (values, gates), channels]
    rows: int,
    channels: int,
    taps: Floats,  # [tap_count, channels]
    bias: Floats,  # or null
    tap_count: int,
    activation: int,
    out: Floats,  # [rows, channels]
) -> None:
    blocks, columns = (rows + BLOCK_ROWS - 1) // BLOCK_ROWS, (channels + LANES - 1) // LANES
    arguments = ((halves, rows, channels, columns), (taps, tap_count, bias), activation, out)
    parallel_for(thread_pool, _convolve_block, blocks * columns, arguments)


@inline
def _filter_at(maps: tuple, frame: int, bin_index: int, filters: tuple, column: int, channels: int) -> Vector:
    """Return 3 by 3 taps times the maps around a place. Maps whose bins lie side by side have one channel for all."""
    values, frames, bins, bin_stride = maps
    taps, bias = filters
    left = channels - column
    sums = load(bias + column, left)
    for row in range(max(frame - 1, 0), min(frame + 2, frames)):
        for place in range(max(bin_index - 1, 0), min(bin_index + 2, bins)):
            at = values + (row * bins + place) * bin_stride
            tap = 3 * (row - frame + 1) + place - bin_index + 1
            inputs = splat(at[0]) if bin_stride == 1 else load(at, left)
            sums = sums + inputs * load(taps + tap * channels + column, left)
    return sums


@inline
def _halve_frame(frame: int, maps: tuple, first: tuple, second: tuple, sizes: tuple, out: Floats) -> None:
    values, frames, bins, bin_stride = maps
    channels, activation = sizes
    is_twice = not is_null(second[0])
    half_frames, half_bins = (frames + 1) // 2, (bins + 1) // 2
    out_bins = (half_bins + 1) // 2 if is_twice else half_bins
    # Halved once, the maps are by far the largest of an encoder, so only the three frames that are needed exist.
    start, stop = max(2 * frame - 1, 0), min(2 * frame + 2, half_frames)
    between = stack(3 * half_bins * LANES, np.float32)
    for column in range(0, channels, LANES):
        own = (values if bin_stride == 1 else values + column, frames, bins, bin_stride)
        for row in range(start, stop if is_twice else start):
            for place in range(half_bins):
                halved = activate(_filter_at(own, 2 * row, 2 * place, first, column, channels), activation)
                store(between + ((row - start) * half_bins + place) * LANES, halved, LANES)
        for place in range(out_bins):
            if is_twice:
                nearby = (between, stop - start, half_bins, LANES)
                halved = _filter_at(nearby, 2 * frame - start, 2 * place, second, column, channels)
            else:
                halved = _filter_at(own, 2 * frame, 2 * place, first, column, channels)
            store(out + (frame * out_bins + place) * channels + column, halved, channels - column)


@export
def halve(
    thread_pool: Longs,
    maps: Floats,  # [frames, bins, map_channels]
    frames: int,
    bins: int,
    map_channels: int,  # 1, or `channels`
    taps: Floats,  # [3, 3, channels]
    bias: Floats,
    second_taps: Floats,  # null to halve only once
    second_bias: Floats,
    activation: int,  # between the two
    out_frames: int,
    channels: int,
    out: Floats,
) -> None:
    source, sizes = (maps, frames, bins, map_channels), (channels, activation)
    parallel_for(thread_pool, _halve_frame, out_frames, (source, (taps, bias), (second_taps, second_bias), sizes, out))
