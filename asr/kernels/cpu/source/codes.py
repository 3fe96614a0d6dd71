"""Eight-bit arithmetic: turning floats into codes, and the one matrix product that all int8 kernels share.

The right-hand matrix is cut into strips of `LANES` columns. A strip is stored as [depth / 4, LANES, 4] signed bytes,
so that one instruction multiplies four unsigned codes of a row into a register of running sums.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from asr.kernels.cpu.source.language import TARGET, Bytes, Floats, call, inline
from asr.kernels.cpu.source.vectors import (
    FLOATS,
    I8,
    I16,
    I32,
    INTS,
    LANES,
    ROUNDER,
    broadcast,
    floats,
    highest,
    ints,
    larger,
    load,
    lowest,
    pick,
    smaller,
    splat,
    store,
)

TOP_CODE = TARGET.top_code
TILE_ROWS = 6  # six rows of sums, one row of the strip and a broadcast fill the registers
PREFETCH_BYTES = 2048
TINY = np.float32(1e-20)  # keeps the scale of an all-zero row finite


@inline
def padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


def _low_bytes(builder: Any, vector: Any) -> Any:
    rounded = builder.fadd(vector, FLOATS([ROUNDER] * LANES))
    return builder.and_(builder.bitcast(rounded, INTS), INTS([255] * LANES))


@intrinsic
def store_codes(typing: Any, pointer: Any, vector: Any) -> Any:
    """Round each lane to a byte, signed or not."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        codes = builder.trunc(_low_bytes(builder, arguments[1]), ir.VectorType(I8, LANES))
        builder.store(codes, builder.bitcast(arguments[0], codes.type.as_pointer()), align=1)

    return types.void(pointer, floats), emit


@intrinsic
def store_strip_rows(typing: Any, pointer: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Round four rows of a strip to bytes, interleaved."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        packed = INTS(None)
        for index, row in enumerate(arguments[1:]):
            packed = builder.or_(packed, builder.shl(_low_bytes(builder, row), INTS([8 * index] * LANES)))
        builder.store(packed, builder.bitcast(arguments[0], INTS.as_pointer()), align=1)

    return types.void(pointer, floats, floats, floats, floats), emit


@inline
def quantise(row: Floats, width: int, codes: Bytes) -> tuple[Any, Any]:
    """Write unsigned codes for a row, and return the scale and offset with which row = scale * code + offset."""
    low = high = splat(0)
    for at in range(0, width, LANES):
        values = load(row + at, width - at)
        low, high = smaller(low, values), larger(high, values)
    scale = (highest(high) - lowest(low)) / np.float32(TOP_CODE) + TINY
    inverse = np.float32(1) / scale
    zero_code = np.rint(-lowest(low) * inverse)  # whole, so that the many zeros after a GELU stay exact
    for at in range(0, width, LANES):
        store_codes(codes + at, smaller(load(row + at, width - at) * inverse + zero_code, TOP_CODE))
    return scale, -zero_code * scale


def _dot_register(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    lanes = TARGET.register_lanes
    bits, as_bytes, as_shorts = lanes * 32, ir.VectorType(I8, lanes * 4), ir.VectorType(I16, lanes * 2)
    codes, weights = builder.bitcast(codes, as_bytes), builder.bitcast(weights, as_bytes)
    if TOP_CODE == 255:
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{bits}", sums.type, sums, codes, weights)
    by_pairs, by_fours = {
        256: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
        512: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
    }[bits]
    pairs = call(builder, by_pairs, as_shorts, codes, weights)
    return builder.add(sums, call(builder, by_fours, sums.type, pairs, as_shorts([1] * lanes * 2)))


@intrinsic
def _dot4(typing: Any, sums: Any, codes: Any, strip: Any) -> Any:
    """Add four codes times four rows of a strip to the sums."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, width = arguments[0], TARGET.register_lanes
        codes = broadcast(builder, builder.load(builder.bitcast(arguments[1], I32.as_pointer()), typ=I32), width)
        strip = builder.load(builder.bitcast(arguments[2], INTS.as_pointer()), align=1, typ=INTS)
        registers = [range(start, start + width) for start in range(0, LANES, width)]
        parts = [
            _dot_register(builder, pick(builder, sums, sums, lanes), codes, pick(builder, strip, strip, lanes))
            for lanes in registers
        ]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [pick(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return ints(ints, codes, strip), emit


@intrinsic
def _no_sums(typing: Any) -> Any:
    return ints(), lambda *arguments: INTS(None)


@intrinsic
def _as_floats(typing: Any, sums: Any) -> Any:
    return floats(ints), lambda context, builder, signature, arguments: builder.sitofp(arguments[0], FLOATS)


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        call(builder, "llvm.prefetch.p0", ir.VoidType(), arguments[0], I32(0), I32(3), I32(1))

    return types.void(pointer), emit


def _tile(rows: int, streaming: bool) -> Any:
    """The product for a fixed number of rows: the compiler drops the branches and keeps the sums in registers."""

    @inline
    def multiply_tile(codes: Bytes, stride: int, strip: Bytes, depth: int, sums: Floats) -> None:
        a = b = c = d = e = f = _no_sums()
        for at in range(0, depth, 4):
            weights = strip + at * LANES
            if streaming:
                for line in range(0, 4 * LANES, 64):
                    prefetch(weights + PREFETCH_BYTES + line)
            a = _dot4(a, codes + at, weights)
            if rows > 1:
                b = _dot4(b, codes + at + stride, weights)
                c = _dot4(c, codes + at + 2 * stride, weights)
            if rows > 3:
                d = _dot4(d, codes + at + 3 * stride, weights)
                e = _dot4(e, codes + at + 4 * stride, weights)
                f = _dot4(f, codes + at + 5 * stride, weights)
        store(sums, _as_floats(a), LANES)
        if rows > 1:
            store(sums + LANES, _as_floats(b), LANES)
            store(sums + 2 * LANES, _as_floats(c), LANES)
        if rows > 3:
            store(sums + 3 * LANES, _as_floats(d), LANES)
            store(sums + 4 * LANES, _as_floats(e), LANES)
            store(sums + 5 * LANES, _as_floats(f), LANES)

    return multiply_tile


_one_row, _three_rows = _tile(1, streaming=True), _tile(3, streaming=True)
_first_six_rows, _six_rows = _tile(6, streaming=True), _tile(6, streaming=False)


@inline
def multiply(codes: Bytes, stride: int, rows: int, strip: Bytes, depth: int, sums: Floats) -> None:
    """sums [rows, LANES] = codes [rows, depth] x strip. Both need room for whole tiles of rows.

    The sums are exact integers until they are stored, so a row's result never depends on its neighbours.
    """
    for row in range(0, rows, TILE_ROWS):
        tile = (codes + row * stride, stride, strip, depth, sums + row * LANES)
        if rows - row == 1:
            _one_row(*tile)
        elif rows - row <= 3:
            _three_rows(*tile)
        elif row == 0:
            _first_six_rows(*tile)
        else:
            _six_rows(*tile)
