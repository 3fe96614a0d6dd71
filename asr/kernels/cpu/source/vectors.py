"""A vector of `LANES` numbers, with arithmetic. LLVM spreads one vector over as many registers as it takes."""

import operator
from collections.abc import Sequence
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from asr.kernels.cpu.source.intrinsics import TARGET, call, inline
from asr.kernels.layout import GELU, RELU, SILU

LANES = TARGET.lanes
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32 = ir.FloatType()
FLOATS, INTS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)
ROUNDER = 1.5 * 2**23  # adding this to a small float leaves the nearest integer in its low bits


class VectorType(types.Type):
    def __init__(self, llvm_type: ir.VectorType) -> None:
        super().__init__(name=f"vector_of_{llvm_type.element}")
        self.llvm_type = llvm_type


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


floats, ints = VectorType(FLOATS), VectorType(INTS)
Vector = Annotated[Any, floats]


def broadcast(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(I32, lanes)(None))


def pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Return some lanes of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the arguments as vectors: a number stands for itself in every lane."""
    return [
        value if kind == floats else broadcast(builder, context.cast(builder, value, kind, types.float32))
        for value, kind in zip(arguments, signature.args, strict=True)
    ]


# Each is one instruction on either architecture. Both pass on a NaN from the right; only Arm does from the left.
def _maximum(builder: Any, left: Any, right: Any) -> Any:
    if TARGET.is_arm:
        return call(builder, f"llvm.maximum.v{left.type.count}f32", left.type, left, right)
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _minimum(builder: Any, left: Any, right: Any) -> Any:
    if TARGET.is_arm:
        return call(builder, f"llvm.minimum.v{left.type.count}f32", left.type, left, right)
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _define(function: Any, combine: Any) -> None:
    """Let a function of two numbers take vectors too."""
    type_callable(function)(lambda context: lambda left, right: floats if floats in (left, right) else None)
    for kinds in ((floats, floats), (floats, types.Number), (types.Number, floats)):
        lower_builtin(function, *kinds)(
            lambda context, builder, *call: combine(builder, *_operands(context, builder, *call))
        )


def maximum(left: Any, right: Any) -> Any:
    """Return the greater number in each lane."""


def minimum(left: Any, right: Any) -> Any:
    """Return the lesser number in each lane."""


_define(maximum, _maximum)
_define(minimum, _minimum)
for _function, _instruction in (
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
):
    _define(_function, lambda builder, left, right, emit=_instruction: emit(builder, left, right, flags=["contract"]))


def _reduction(combine: Any) -> Any:
    @intrinsic
    def reduce(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            [rest] = arguments
            while half := rest.type.count // 2:
                low, high = (pick(builder, rest, rest, range(start, start + half)) for start in (0, half))
                rest = combine(builder, low, high)
            return builder.extract_element(rest, I32(0))

        return types.float32(floats), emit

    return reduce


reduce_sum, reduce_max, reduce_min = _reduction(ir.IRBuilder.fadd), _reduction(_maximum), _reduction(_minimum)


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    return floats(number), lambda *arguments: _operands(*arguments)[0]


def _lanes_below(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", INTS(list(range(LANES))), broadcast(builder, builder.trunc(count, I32)))


@intrinsic
def between(typing: Any, vector: Any, start: Any, stop: Any, other: Any) -> Any:
    """Return `vector` in lanes `start` to `stop`, and the number `other` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, start, stop, other = arguments
        inside = builder.and_(builder.not_(_lanes_below(builder, start)), _lanes_below(builder, stop))
        return builder.select(inside, vector, broadcast(builder, other))

    return floats(floats, types.int64, types.int64, types.float32), emit


# A pointer to uint16 holds float16, which Numba has no type for.
_STORED = {types.float32: (FLOATS, "f32"), types.uint16: (ir.VectorType(ir.HalfType(), LANES), "f16")}


@intrinsic
def load(typing: Any, pointer: Any, count: Any) -> Any:
    """Return the next `count` numbers, or `LANES` if that is fewer. Lanes left over are zero."""
    stored, suffix = _STORED[pointer.dtype]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count = builder.bitcast(arguments[0], stored.as_pointer()), arguments[1]
        with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, part):
            with whole:
                full = builder.load(address, align=1, typ=stored), builder.block
            with part:
                name, mask = f"llvm.masked.load.v{LANES}{suffix}.p0", _lanes_below(builder, count)
                masked = call(builder, name, stored, address, I32(1), mask, stored(None)), builder.block
        vector = builder.phi(stored)
        vector.add_incoming(*full)
        vector.add_incoming(*masked)
        return builder.fpext(vector, FLOATS)

    return floats(pointer, types.int64), emit


@intrinsic
def store(typing: Any, pointer: Any, vector: Any, count: Any) -> Any:
    """Write the first `count` lanes, or all if there are fewer."""
    stored, suffix = _STORED[pointer.dtype]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count = builder.bitcast(arguments[0], stored.as_pointer()), arguments[2]
        vector = builder.fptrunc(arguments[1], stored)
        with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, part):
            with whole:
                builder.store(vector, address, align=1)
            with part:
                name, mask = f"llvm.masked.store.v{LANES}{suffix}.p0", _lanes_below(builder, count)
                call(builder, name, ir.VoidType(), vector, address, I32(1), mask)

    return types.void(pointer, floats, types.int64), emit


def emit_prefetch(builder: Any, pointer: Any) -> None:
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    return types.void(pointer), lambda context, builder, signature, arguments: emit_prefetch(builder, arguments[0])


@intrinsic
def _two_to_the(typing: Any, rounded: Any) -> Any:
    """2 ** n, given n + ROUNDER."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        exponent = builder.add(builder.bitcast(arguments[0], INTS), INTS([127] * LANES))
        return builder.bitcast(builder.shl(exponent, INTS([23] * LANES)), FLOATS)

    return floats(floats), emit


@inline
def nearest(vector: Vector) -> Vector:
    return (vector + ROUNDER) - ROUNDER


@inline
def magnitude(vector: Vector) -> Vector:
    return maximum(vector, vector * -1)


@inline
def exp2(powers: Vector) -> Vector:
    """2 ** x for x below 127, to float32 rounding. The polynomial is a fit on [-0.5, 0.5]."""
    powers = maximum(-100, powers)  # low enough to vanish, too high to make products subnormal and slow
    rounded = powers + ROUNDER
    x = powers - (rounded - ROUNDER)
    high_terms = (x * 1.32647272e-3 + 9.67151264e-3) * x + 5.55073374e-2
    return (((high_terms * x + 2.40222421e-1) * x + 6.93146978e-1) * x + 1) * _two_to_the(rounded)


@inline
def rough_exp2(powers: Vector) -> Vector:
    """2 ** x within 1e-4 of it, for results that are rounded to a byte."""
    powers = maximum(-100, powers)
    rounded = powers + ROUNDER
    x = powers - (rounded - ROUNDER)
    return (((x * 5.517167e-2 + 2.4261113e-1) * x + 6.9326099e-1) * x + 9.9992807e-1) * _two_to_the(rounded)


@inline
def gelu(x: Vector) -> Vector:
    """x times the normal distribution function, by Abramowitz and Stegun's formula 26.2.16 (error 1e-5)."""
    size = magnitude(x)
    t = 1 / (size * 0.33267 + 1)
    density = exp2(x * x * -0.72134752) * 0.39894228
    return maximum(x, 0) - size * density * (((t * 0.9372980 - 0.1201676) * t + 0.4361836) * t)


@inline
def gate(x: Vector, gates: Vector) -> Vector:
    """x times the sigmoid of the gates."""
    return x / (exp2(minimum(gates * -1.44269504, 100)) + 1)


@inline
def activate(x: Vector, activation: int) -> Vector:
    if activation == GELU:
        return gelu(x)
    if activation == SILU:
        return gate(x, x)
    return maximum(0, x) if activation == RELU else x
