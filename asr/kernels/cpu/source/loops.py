"""Helpers for inner loops that are written in LLVM's IR, where every register counts."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from asr.kernels.cpu.source.vectors import I64


def load_at(builder: Any, pointer: Any, kind: Any, index: int = 0) -> Any:
    """Load one element of an array of `kind`."""
    address = builder.gep(builder.bitcast(pointer, kind.as_pointer()), [I64(index)])
    return builder.load(address, align=1, typ=kind)


def store_at(builder: Any, pointer: Any, value: Any, index: int) -> None:
    builder.store(value, builder.gep(builder.bitcast(pointer, value.type.as_pointer()), [I64(index)]), align=1)


def pinned(builder: Any, value: Any, register_class: str) -> Any:
    """Return `value`, computed by this point and held in a register. LLVM moves no load above it."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", f"={register_class},0", [value], side_effect=True)


def row_starts(builder: Any, first: Any, stride: Any, rows: int) -> list[Any]:
    """Return a pointer to each row. They are pinned, or LLVM would add up the strides in every pass."""
    starts = [builder.gep(first, [builder.mul(stride, I64(row))]) for row in range(rows)]
    return [pinned(builder, start, "r") for start in starts]


def call_of(name: str, body: Callable[..., None]) -> Callable[..., None]:
    """Return an intrinsic's emitter, which calls the function that `body(builder, *arguments)` defines.

    The function is never inlined, so it has all the registers whatever kernel calls it. Tests and profiles find it by
    its name.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        if function.is_declaration:
            function.linkage = "linkonce_odr"
            function.attributes.add("noinline")
            inner = ir.IRBuilder(function.append_basic_block())
            body(inner, *function.args)
            inner.ret_void()
        builder.call(function, arguments)

    return emit
