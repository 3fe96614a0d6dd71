"""The int8 matrix product without VNNI. `asr.kernels.cpu.source.int8` says what it computes.

Widening a 16-bit sum costs as much as a product does, so it is done once for every `NARROW_DEPTH` bytes of a row and
not for every four. Tiles are scaled so that no sum can overflow before that: see `asr.kernels.layout.narrow_bound`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from asr.kernels.cpu.source.intrinsics import TARGET, Bytes, Floats, call, inline
from asr.kernels.cpu.source.loops import call_of, load_at, pinned, row_starts, store_at
from asr.kernels.cpu.source.vectors import F32, I8, I16, I32, I64, LANES, broadcast, emit_prefetch, floats, pick
from asr.kernels.layout import NARROW_DEPTH, PREFETCH_BYTES, TILE_ROWS

WIDTH = TARGET.register_lanes
REGISTERS = LANES // WIDTH  # that hold one quad of every column. A quad is four bytes of a row or a column
WORDS, SHORTS, BYTES = (ir.VectorType(kind, WIDTH * 32 // kind.width) for kind in (I32, I16, I8))
FLOATS = ir.VectorType(F32, WIDTH)
BY_PAIRS = "llvm.x86.avx512.pmaddubs.w.512" if WIDTH == 16 else "llvm.x86.avx2.pmadd.ub.sw"
WIDEN = "llvm.x86.avx512.pmaddw.d.512" if WIDTH == 16 else "llvm.x86.avx2.pmadd.wd"


@intrinsic
def narrow_totals(typing: Any, vector: Any) -> Any:
    """Take the lanes as a part of a tile's column, and give each the total of those that share its 16-bit sum."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        [totals] = arguments
        assert NARROW_DEPTH == 16
        for distance in (1, 4, 8):  # within a pair, and then between the four quads
            totals = builder.fadd(totals, pick(builder, totals, totals, [lane ^ distance for lane in range(LANES)]))
        return totals

    return floats(floats), emit


def _narrow_sums(builder: Any, rows: list[Any], tile: Any) -> list[Any]:
    """Return [rows, REGISTERS] sums over `NARROW_DEPTH` bytes. Each column's is in two 16-bit parts."""
    sums = [SHORTS(None)] * (len(rows) * REGISTERS)
    for quad in range(NARROW_DEPTH // 4):
        weights = [load_at(builder, tile, BYTES, quad * REGISTERS + index) for index in range(REGISTERS)]
        for row, pointer in enumerate(rows):
            repeated = builder.bitcast(broadcast(builder, load_at(builder, pointer, I32, quad), WIDTH), BYTES)
            for at, columns in enumerate(weights, start=row * REGISTERS):
                products = call(builder, BY_PAIRS, SHORTS, repeated, columns)
                sums[at] = pinned(builder, builder.add(sums[at], products), "v")  # or LLVM runs ahead, and spills
    return sums


def _loop(rows: int, streaming: bool) -> Any:
    """Return the product for a fixed number of rows. Narrow sums fill the registers, so wide ones stay in `out`."""

    def body(builder: Any, quantised: Any, stride: Any, tile: Any, depth: Any, out: Any) -> None:
        for index in range(rows * REGISTERS):
            store_at(builder, out, WORDS(None), index)
        starts = row_starts(builder, quantised, stride, rows)
        with cgutils.for_range_slice(builder, I64(0), depth, I64(NARROW_DEPTH)) as (at, _):
            weights = builder.gep(tile, [builder.mul(at, I64(LANES))])
            for line in range(0, NARROW_DEPTH * LANES, 64) if streaming else ():
                emit_prefetch(builder, builder.gep(weights, [I64(PREFETCH_BYTES + line)]))
            narrow = _narrow_sums(builder, [builder.gep(start, [at]) for start in starts], weights)
            for index, sums in enumerate(narrow):
                widened = call(builder, WIDEN, WORDS, sums, SHORTS([1] * SHORTS.count))
                store_at(builder, out, builder.add(load_at(builder, out, WORDS, index), widened), index)
        for index in range(rows * REGISTERS):
            store_at(builder, out, builder.sitofp(load_at(builder, out, WORDS, index), FLOATS), index)

    @intrinsic
    def multiply_rows(typing: Any, quantised: Any, stride: Any, tile: Any, depth: Any, sums: Any) -> Any:
        emit = call_of(f"narrow_{rows}_rows{'_streaming' * streaming}", body)
        return types.void(quantised, types.int64, tile, types.int64, sums), emit

    return multiply_rows


_1, _2, _3, _4, _5, _first_6 = (_loop(rows, streaming=True) for rows in range(1, TILE_ROWS + 1))
_6 = _loop(TILE_ROWS, streaming=False)


@inline
def multiply(quantised: Bytes, stride: int, rows: int, tile: Bytes, depth: int, sums: Floats) -> None:
    for row in range(0, rows, TILE_ROWS):
        left, arguments = rows - row, (quantised + row * stride, stride, tile, depth, sums + row * LANES)
        if left == 1:
            _1(*arguments)
        elif left == 2:
            _2(*arguments)
        elif left == 3:
            _3(*arguments)
        elif left == 4:
            _4(*arguments)
        elif left == 5:
            _5(*arguments)
        elif row == 0:
            _first_6(*arguments)
        else:
            _6(*arguments)
