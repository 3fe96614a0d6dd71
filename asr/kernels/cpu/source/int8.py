"""Eight-bit arithmetic: quantising floats, and the one matrix product that all int8 kernels share.

The right-hand matrix is cut into tiles of `LANES` columns. A tile is stored as [depth / 4, LANES, 4] signed bytes,
so that one instruction multiplies four bytes of a row into a register of running sums.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from asr.kernels.cpu.source import arm_product, x86_narrow_product, x86_product
from asr.kernels.cpu.source.intrinsics import TARGET, Bytes, Floats, inline
from asr.kernels.cpu.source.vectors import (
    FLOATS,
    I8,
    INTS,
    LANES,
    ROUNDER,
    floats,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    splat,
)

MAX_ACTIVATION = TARGET.max_activation
IS_SIGNED = TARGET.has_signed_activations
HAS_NARROW_SUMS = TARGET.has_narrow_sums
TINY = np.float32(1e-20)  # keeps the scale of an all-zero row finite
TIE_MARGIN = np.float32(1e-4)  # more than float32 rounds a number below 256 by

# multiply(quantised, stride, rows, tile, depth, sums): sums [rows, LANES] = quantised [rows, depth] x tile.
# Both need room for a multiple of TILE_ROWS rows, and `depth` is padded. The bytes of a row come from `quantise`, or
# lie between 0 and MAX_ACTIVATION. The sums are exact integers until they are stored, so a row's result never depends
# on its neighbours. Where sums are narrow, the tile must keep to `asr.kernels.layout.narrow_bound`.
multiply = (arm_product if TARGET.is_arm else x86_narrow_product if HAS_NARROW_SUMS else x86_product).multiply


@inline
def padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


def _low_bytes(builder: Any, vector: Any) -> Any:
    rounded = builder.fadd(vector, FLOATS([ROUNDER] * LANES))
    return builder.and_(builder.bitcast(rounded, INTS), INTS([255] * LANES))


@intrinsic
def store_bytes(typing: Any, pointer: Any, vector: Any) -> Any:
    """Round each lane to a byte, signed or not."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        quantised = builder.trunc(_low_bytes(builder, arguments[1]), ir.VectorType(I8, LANES))
        builder.store(quantised, builder.bitcast(arguments[0], quantised.type.as_pointer()), align=1)

    return types.void(pointer, floats), emit


@intrinsic
def store_tile_rows(typing: Any, pointer: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Round four rows of a tile to bytes, interleaved."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        packed = INTS(None)
        for index, row in enumerate(arguments[1:]):
            packed = builder.or_(packed, builder.shl(_low_bytes(builder, row), INTS([8 * index] * LANES)))
        builder.store(packed, builder.bitcast(arguments[0], INTS.as_pointer()), align=1)

    return types.void(pointer, floats, floats, floats, floats), emit


@inline
def quantise(row: Floats, width: int, quantised: Bytes, highest: int) -> tuple[Any, Any]:
    """Quantise a row to bytes up to `highest`. Returns the scale and offset with which row = scale * byte + offset.

    Where `multiply` takes signed bytes, the same range is centred on zero.
    """
    lowest = np.float32(-(highest + 1) // 2 if IS_SIGNED else 0)
    low = high = splat(0)
    for at in range(0, width, LANES):
        values = load(row + at, width - at)
        low, high = minimum(low, values), maximum(high, values)
    scale = (reduce_max(high) - reduce_min(low)) / np.float32(highest) + TINY
    inverse = np.float32(1) / scale
    # Whole, so that the many zeros after a GELU stay exact. Ties go up, or the least value could wrap round.
    zero_point = np.rint(TIE_MARGIN - reduce_min(low) * inverse) + lowest
    for at in range(0, width, LANES):
        store_bytes(quantised + at, minimum(load(row + at, width - at) * inverse + zero_point, lowest + highest))
    return scale, -zero_point * scale
