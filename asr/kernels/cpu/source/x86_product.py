"""The int8 matrix product with VNNI. `asr.kernels.cpu.source.int8` says what it computes."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from asr.kernels.cpu.source.intrinsics import TARGET, Bytes, Floats, call, inline
from asr.kernels.cpu.source.vectors import FLOATS, I8, I32, INTS, LANES, broadcast, floats, ints, pick, prefetch, store
from asr.kernels.layout import PREFETCH_BYTES, TILE_ROWS

TILES_AHEAD = 2  # the next one is another thread's


def _dot_register(builder: Any, sums: Any, quantised: Any, weights: Any) -> Any:
    bits = TARGET.register_lanes * 32
    operands = [builder.bitcast(each, ir.VectorType(I8, bits // 8)) for each in (quantised, weights)]
    return call(builder, f"llvm.x86.avx512.vpdpbusd.{bits}", sums.type, sums, *operands)


@intrinsic
def _dot4(typing: Any, sums: Any, quantised: Any, tile: Any) -> Any:
    """Add four quantised values times four rows of a tile to the sums."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, width = arguments[0], TARGET.register_lanes
        quantised = broadcast(builder, builder.load(builder.bitcast(arguments[1], I32.as_pointer()), typ=I32), width)
        tile = builder.load(builder.bitcast(arguments[2], INTS.as_pointer()), align=1, typ=INTS)
        registers = [range(start, start + width) for start in range(0, LANES, width)]
        parts = [
            _dot_register(builder, pick(builder, sums, sums, lanes), quantised, pick(builder, tile, tile, lanes))
            for lanes in registers
        ]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [pick(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return ints(ints, quantised, tile), emit


@intrinsic
def _no_sums(typing: Any) -> Any:
    return ints(), lambda *arguments: INTS(None)


@intrinsic
def _as_floats(typing: Any, sums: Any) -> Any:
    return floats(ints), lambda context, builder, signature, arguments: builder.sitofp(arguments[0], FLOATS)


def _row_kernel(rows: int, streaming: bool) -> Any:
    """Return the product for a fixed number of rows: the compiler drops the branches, and sums in registers."""

    @inline
    def multiply_rows(quantised: Bytes, stride: int, tile: Bytes, depth: int, sums: Floats, ahead: Bytes) -> None:
        a = b = c = d = e = f = _no_sums()
        for at in range(0, depth, 4):
            weights = tile + at * LANES
            if streaming:
                for line in range(0, 4 * LANES, 64):
                    prefetch(weights + PREFETCH_BYTES + line)
            else:
                prefetch(ahead + at * LANES // 4)
            a = _dot4(a, quantised + at, weights)
            if rows > 1:
                b = _dot4(b, quantised + at + stride, weights)
                c = _dot4(c, quantised + at + 2 * stride, weights)
            if rows > 3:
                d = _dot4(d, quantised + at + 3 * stride, weights)
                e = _dot4(e, quantised + at + 4 * stride, weights)
                f = _dot4(f, quantised + at + 5 * stride, weights)
        store(sums, _as_floats(a), LANES)
        if rows > 1:
            store(sums + LANES, _as_floats(b), LANES)
            store(sums + 2 * LANES, _as_floats(c), LANES)
        if rows > 3:
            store(sums + 3 * LANES, _as_floats(d), LANES)
            store(sums + 4 * LANES, _as_floats(e), LANES)
            store(sums + 5 * LANES, _as_floats(f), LANES)

    return multiply_rows


_one_row, _three_rows = _row_kernel(1, streaming=True), _row_kernel(3, streaming=True)
_first_six_rows, _six_rows = _row_kernel(6, streaming=True), _row_kernel(6, streaming=False)


@inline
def multiply(quantised: Bytes, stride: int, rows: int, tile: Bytes, depth: int, sums: Floats) -> None:
    """The first rows bring the tile into the cache. Memory is then idle, so each six fetch a quarter of a later one."""
    tile_bytes = depth * LANES
    for row in range(0, rows, TILE_ROWS):
        ahead = tile + TILES_AHEAD * tile_bytes + (row // TILE_ROWS - 1) % 4 * tile_bytes // 4
        arguments = (quantised + row * stride, stride, tile, depth, sums + row * LANES, ahead)
        if rows - row == 1:
            _one_row(*arguments)
        elif rows - row <= 3:
            _three_rows(*arguments)
        elif row == 0:
            _first_six_rows(*arguments)
        else:
            _six_rows(*arguments)
