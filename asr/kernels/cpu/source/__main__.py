"""Compile the kernels, and write a line of JSON with their signatures, then one object file, to standard output."""

import importlib
import json
import os
import sys

from asr.core.children import exit_with_parent
from asr.kernels.cpu.target import chosen_target

target = chosen_target()
features = ",".join(f"+{feature}" for feature in target.features)
os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features)  # Numba reads these on import


def main() -> None:
    import llvmlite.binding as llvm
    from numba import types

    from asr.kernels.cpu.source.intrinsics import EXPORTS

    in_float = ("float_linear", "float_pages", "relative_attention", "convolution", "sampling")
    for name in (*in_float, *(("decoder", "lstm") if target.max_activation else ())):
        importlib.import_module(f"{__package__}.{name}")

    program = llvm.parse_assembly("")
    for name, kernel in EXPORTS.items():
        module = llvm.parse_assembly(kernel.inspect_llvm())
        for function in module.functions:
            if function.name == kernel.native_name:
                function.name = name
            elif not function.is_declaration:
                function.linkage = "internal"
        program.link_in(module)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        features=features, opt=3, jit=True
    )
    takes_float = {name: [kind == types.float64 for kind in kernel._sig.args] for name, kernel in EXPORTS.items()}
    sys.stdout.buffer.write(json.dumps(takes_float).encode() + b"\n" + machine.emit_object(program))


exit_with_parent()
main()
