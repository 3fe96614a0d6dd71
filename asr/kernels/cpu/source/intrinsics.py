"""The Numba intrinsics that kernels are written with: typed pointers, stack memory, and the two decorators."""

import operator
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from asr.kernels.cpu.target import chosen_target

TARGET = chosen_target()

Floats = Annotated[Any, types.CPointer(types.float32)]
Bytes = Annotated[Any, types.CPointer(types.uint8)]
Longs = Annotated[Any, types.CPointer(types.int64)]

# No reference counting and no exceptions, so the machine code needs nothing from Numba or Python.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
EXPORTS: dict[str, Any] = {}


def inline(function: Callable[..., Any]) -> Any:
    """Compile a function that kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def export(function: Callable[..., None]) -> Any:
    """Compile a kernel that Python calls. Its annotations are its C signature. Other kernels call it by its symbol."""
    scalars = {int: types.int64, float: types.float64}
    hints = get_type_hints(function, include_extras=True)
    arguments = [scalars.get(hint) or hint.__metadata__[0] for name, hint in hints.items() if name != "return"]
    name, signature = function.__name__, types.void(*arguments)
    # Inlined, so that the wrapper can see that nothing raises, and needs none of Numba's functions.
    EXPORTS[name] = numba.cfunc(signature, forceinline=True, **_OPTIONS)(function)
    llvm.add_symbol(name, EXPORTS[name].address)
    return types.ExternalFunction(name, signature)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to an LLVM intrinsic or a C function."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(numba.core.cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@intrinsic
def stack(typing: Any, count: Any, element: Any) -> Any:
    """Allocate room for `count` elements, until the kernel or task returns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = builder.alloca(context.get_data_type(element.instance_type), size=arguments[0])
        memory.align = 64
        return memory

    return types.CPointer(element.instance_type)(types.int64, element), emit


@intrinsic
def view(typing: Any, pointer: Any, element: Any) -> Any:
    """Cast a pointer to another element type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(element.instance_type)(pointer, element), emit


@intrinsic
def at_address(typing: Any, address: Any, element: Any) -> Any:
    """Return a pointer to the elements at an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(element.instance_type)(types.int64, element), emit


@intrinsic
def is_null(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return numba.core.cgutils.is_null(builder, arguments[0])

    return types.boolean(pointer), emit


@intrinsic
def _advance(typing: Any, pointer: Any, elements: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.int64), emit


@overload(operator.add, jit_options=_OPTIONS)
def _pointer_arithmetic(pointer: Any, elements: Any) -> Any:
    def advance(pointer: Any, elements: Any) -> Any:
        return _advance(pointer, elements)

    return advance if isinstance(pointer, types.CPointer) else None
