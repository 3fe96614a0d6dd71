"""The int8 matrix product in Arm's 128-bit registers. `asr.kernels.cpu.source.int8` says what it computes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from asr.kernels.cpu.source.intrinsics import TARGET, Bytes, Floats, call, inline, stack
from asr.kernels.cpu.source.loops import call_of, load_at, pinned, row_starts, store_at
from asr.kernels.cpu.source.vectors import F32, I8, I16, I32, I64, LANES, emit_prefetch, pick
from asr.kernels.layout import PREFETCH_BYTES, TILE_ROWS

WORDS, BYTES, SHORTS = ir.VectorType(I32, 4), ir.VectorType(I8, 16), ir.VectorType(I16, 8)
REGISTERS = LANES // 4  # that hold one quad of every column. A quad is four bytes of a row or a column
DOT = "sdot" if TARGET.instruction == "sdot" else "usdot"


class Method(NamedTuple):
    """One way to multiply."""

    name: str
    quads: int  # of depth in each pass of its loop
    sums_per_row: int  # registers
    add_step: Callable[..., None]
    result: Callable[..., list[Any]]  # turns the sums into [rows, REGISTERS]


class Step(NamedTuple):
    """Where one pass of a loop reads."""

    rows: list[Any]  # the next quads of each row, already loaded
    tile: Any
    paired: Any  # the same place in a copy of the tile, laid out for the matrix instruction


def _prefetch(builder: Any, step: Step) -> None:
    for line in range(0, step.rows[0].type.count * 4 * LANES, 64):
        emit_prefetch(builder, builder.gep(step.tile, [I64(PREFETCH_BYTES + line)]))


def _tile_quads(builder: Any, tile: Any, index: int) -> list[Any]:
    """Return two registers: the next two quads of four columns."""
    return [load_at(builder, tile, WORDS, quad * REGISTERS + index) for quad in (0, 1)]


def _accumulate(builder: Any, instruction: str, sums: Any, left: Any, right: Any, is_crowded: bool) -> None:
    """Add a product to `sums`. Where registers are scarce, LLVM must not start on later ones, or it would spill."""
    operands = builder.load(sums), builder.bitcast(left, BYTES), builder.bitcast(right, BYTES)
    total = call(builder, f"llvm.aarch64.neon.{instruction}.v4i32.v16i8", WORDS, *operands)
    builder.store(pinned(builder, total, "w") if is_crowded else total, sums)


def _dot_step(builder: Any, step: Step, sums: list[Any]) -> None:
    """sums [rows, REGISTERS]: four columns of a row in each."""
    _prefetch(builder, step)
    is_crowded = len(step.rows) > 4
    for quad in range(4):
        for first in range(0, REGISTERS, 2):  # six rows leave two registers for weights
            both = [load_at(builder, step.tile, WORDS, quad * REGISTERS + index) for index in (first, first + 1)]
            for index, weights in enumerate(both, start=first):
                for row, quads in enumerate(step.rows):
                    repeated = pick(builder, quads, quads, [quad] * 4)  # free: the instruction takes a lane
                    # usdot wants the unsigned bytes first, and sdot takes a lane only from its last operand.
                    left, right = (repeated, weights) if DOT == "usdot" else (weights, repeated)
                    _accumulate(builder, DOT, sums[row * REGISTERS + index], left, right, is_crowded)


def _dot_result(builder: Any, sums: list[Any]) -> list[Any]:
    return sums


def _matrix_step(builder: Any, step: Step, sums: list[Any], is_first: bool) -> None:
    """sums [rows / 2, 2 * REGISTERS]: two columns of two rows in each.

    The instruction wants both quads of a column side by side. The first rows pair them, and leave a copy for the rest.
    """
    row_pairs = [pick(builder, step.rows[row], step.rows[row + 1], range(4)) for row in range(0, len(step.rows), 2)]
    if is_first:
        _prefetch(builder, step)
    for index in range(REGISTERS):
        if is_first:
            first, second = _tile_quads(builder, step.tile, index)
            column_pairs = [pick(builder, first, second, lanes) for lanes in ([0, 4, 1, 5], [2, 6, 3, 7])]
        else:
            column_pairs = [load_at(builder, step.paired, WORDS, 2 * index + half) for half in (0, 1)]
        for at, columns in enumerate(column_pairs, start=2 * index):
            for pair, rows in enumerate(row_pairs):
                _accumulate(builder, "usmmla", sums[pair * 2 * REGISTERS + at], rows, columns, is_crowded=is_first)
            if is_first:
                store_at(builder, step.paired, columns, at)


def _matrix_result(builder: Any, sums: list[Any]) -> list[Any]:
    return [
        pick(builder, sums[at], sums[at + 1], lanes)
        for pair in range(0, len(sums), 2 * REGISTERS)
        for lanes in ([0, 1, 4, 5], [2, 3, 6, 7])
        for at in range(pair, pair + 2 * REGISTERS, 2)
    ]


def _widening_step(builder: Any, step: Step, sums: list[Any]) -> None:
    """sums [rows, 2 * REGISTERS]: two columns of a row in each, and each column in two parts.

    Two products fit in 16 bits, because no weight is -128.
    """

    def product(quads: Any, quad: int, weights: Any, half: int) -> Any:
        repeated = pick(builder, quads, quads, [quad] * 4)
        operands = [builder.bitcast(each, BYTES) for each in (repeated, weights)]
        halves = [pick(builder, each, each, range(8 * half, 8 * half + 8)) for each in operands]
        return call(builder, "llvm.aarch64.neon.smull.v8i16", SHORTS, *halves)

    _prefetch(builder, step)
    for index in range(REGISTERS):
        first, second = _tile_quads(builder, step.tile, index)
        for row, quads in enumerate(step.rows):
            for half in (0, 1):
                both = builder.add(product(quads, 0, first, half), product(quads, 1, second, half))
                widened = call(builder, "llvm.aarch64.neon.saddlp.v4i32.v8i16", WORDS, both)
                place = sums[2 * (row * REGISTERS + index) + half]
                builder.store(builder.add(builder.load(place), widened), place)


def _widening_result(builder: Any, sums: list[Any]) -> list[Any]:
    return [call(builder, "llvm.aarch64.neon.addp.v4i32", WORDS, *sums[at : at + 2]) for at in range(0, len(sums), 2)]


_DOTS = Method(DOT, 4, REGISTERS, _dot_step, _dot_result)
_FIRST_MATRICES = Method("usmmla_first", 2, REGISTERS, partial(_matrix_step, is_first=True), _matrix_result)
_MATRICES = Method("usmmla", 2, REGISTERS, partial(_matrix_step, is_first=False), _matrix_result)
_WIDENING = Method("smull", 2, 2 * REGISTERS, _widening_step, _widening_result)


def _loop(method: Method, rows: int) -> Any:
    """Return the product for a fixed number of rows.

    Only the matrix loops use their last argument, `paired`. The others are given the tile again.
    """

    def body(builder: Any, quantised: Any, stride: Any, tile: Any, depth: Any, out: Any, paired: Any) -> None:
        sums = [cgutils.alloca_once_value(builder, WORDS(None)) for _ in range(rows * method.sums_per_row)]
        starts = row_starts(builder, quantised, stride, rows)
        with cgutils.for_range_slice(builder, I64(0), depth, I64(4 * method.quads)) as (at, _):
            quads = [load_at(builder, builder.gep(start, [at]), ir.VectorType(I32, method.quads)) for start in starts]
            places = [builder.gep(each, [builder.mul(at, I64(LANES))]) for each in (tile, paired)]
            method.add_step(builder, Step(quads, *places), sums)
        for index, register in enumerate(method.result(builder, [builder.load(each) for each in sums])):
            store_at(builder, out, builder.sitofp(register, ir.VectorType(F32, 4)), index)

    @intrinsic
    def multiply_rows(typing: Any, quantised: Any, stride: Any, tile: Any, depth: Any, sums: Any, paired: Any) -> Any:
        emit = call_of(f"{method.name}_{rows}_rows", body)
        return types.void(quantised, types.int64, tile, types.int64, sums, paired), emit

    return multiply_rows


_dot_1, _dot_2, _dot_3, _dot_4, _dot_5, _dot_6 = (_loop(_DOTS, rows) for rows in range(1, TILE_ROWS + 1))
_first_matrix, _matrix = _loop(_FIRST_MATRICES, TILE_ROWS), _loop(_MATRICES, TILE_ROWS)
_widening_1, _widening_2 = _loop(_WIDENING, 1), _loop(_WIDENING, 2)


def multiply_by_dots(quantised: Bytes, stride: int, rows: int, tile: Bytes, depth: int, sums: Floats) -> None:
    for row in range(0, rows, TILE_ROWS):
        left, arguments = rows - row, (quantised + row * stride, stride, tile, depth, sums + row * LANES, tile)
        if left == 1:
            _dot_1(*arguments)
        elif left == 2:
            _dot_2(*arguments)
        elif left == 3:
            _dot_3(*arguments)
        elif left == 4:
            _dot_4(*arguments)
        elif left == 5:
            _dot_5(*arguments)
        else:
            _dot_6(*arguments)


_by_dots = inline(multiply_by_dots)


def multiply_by_matrices(quantised: Bytes, stride: int, rows: int, tile: Bytes, depth: int, sums: Floats) -> None:
    row = 0
    if rows > TILE_ROWS + 3:  # with fewer, pairing the tile costs what it gains
        paired = stack(depth * LANES, np.uint8)
        _first_matrix(quantised, stride, tile, depth, sums, paired)
        row = TILE_ROWS
        while rows - row > 3:
            _matrix(quantised + row * stride, stride, tile, depth, sums + row * LANES, paired)
            row += TILE_ROWS
    _by_dots(quantised + row * stride, stride, rows - row, tile, depth, sums + row * LANES)


def multiply_by_widening(quantised: Bytes, stride: int, rows: int, tile: Bytes, depth: int, sums: Floats) -> None:
    for row in range(0, rows, 2):
        arguments = (quantised + row * stride, stride, tile, depth, sums + row * LANES, tile)
        if rows - row == 1:
            _widening_1(*arguments)
        else:
            _widening_2(*arguments)


multiply = inline(
    {"usmmla": multiply_by_matrices, "smull": multiply_by_widening}.get(TARGET.instruction, multiply_by_dots)
)
