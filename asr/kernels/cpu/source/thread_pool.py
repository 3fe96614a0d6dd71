"""`parallel_for`, and the loop that the thread pool's workers run.

The caller publishes its tasks in the pool's state and starts on them itself; workers take what they can. Nobody waits
for a worker to arrive, as at an OpenMP barrier, so a core that is busy elsewhere slows nothing else down.
"""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from asr.kernels.cpu.source.intrinsics import Longs, call, export, inline
from asr.kernels.cpu.source.vectors import I8, I32, I64
from asr.kernels.layout import ARGUMENTS, COUNT, FUNCTION, UNCLAIMED, UNFINISHED

IDLE_SPINS = 4000  # a millisecond or two: longer than the gaps between a step's kernels
SPINS_BEFORE_SLEEP = 400
WINDOWS = sys.platform == "win32"
_TASK = ir.FunctionType(ir.VoidType(), [I64, I8.as_pointer()])


@intrinsic
def _read(typing: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "acquire", 8, typ=I64)

    return types.int64(counter), emit


def _atomic(operation: str) -> Any:
    @intrinsic
    def update(typing: Any, counter: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.atomic_rmw(operation, *arguments, "acq_rel")

        return types.int64(counter, types.int64), emit

    return update


_exchange, _subtract = _atomic("xchg"), _atomic("sub")  # both return the old value


@intrinsic
def _sched_yield(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        call(builder, "SwitchToThread" if WINDOWS else "sched_yield", I32)

    return types.void(), emit


@intrinsic
def _sleep_briefly(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if WINDOWS:
            call(builder, "Sleep", ir.VoidType(), I32(0))  # any longer sleep lasts a tick of the clock, up to 16 ms
        else:
            call(builder, "usleep", I32, I32(20))

    return types.void(), emit


@intrinsic
def _bind(typing: Any, task: Any, arguments: Any) -> Any:
    """Return two addresses that any thread can use: a C function that runs the task, and its arguments on our stack."""
    task_signature = typing.resolve_function_type(task, (types.int64, *arguments), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
        function.linkage = "internal"
        body = ir.IRBuilder(function.append_basic_block())
        index, address = function.args
        bundle = body.load(body.bitcast(address, values[1].type.as_pointer()), typ=values[1].type)
        compiled = task.dispatcher.overloads[task_signature.args]
        context.add_linking_libs([compiled.library])
        unpacked = [index, *cgutils.unpack_tuple(body, bundle)]
        context.call_internal_no_propagate(body, compiled.fndesc, task_signature, unpacked)
        body.ret_void()
        addresses = [builder.ptrtoint(each, I64) for each in (function, cgutils.alloca_once_value(builder, values[1]))]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.int64, 2)(task, arguments), emit


@intrinsic
def _run(typing: Any, function: Any, arguments: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], _TASK.as_pointer())
        builder.call(function, [values[2], builder.inttoptr(values[1], I8.as_pointer())])

    return types.void(types.int64, types.int64, types.int64), emit


@inline
def _run_one_task(thread_pool: Longs) -> bool:
    if _read(thread_pool + UNCLAIMED) <= 0:
        return False
    unclaimed = _subtract(thread_pool + UNCLAIMED, 1)
    if unclaimed > 0:  # the claim holds, so the state cannot change until this task is finished
        _run(thread_pool[FUNCTION], thread_pool[ARGUMENTS], thread_pool[COUNT] - unclaimed)
        _subtract(thread_pool + UNFINISHED, 1)
    return True


@inline
def parallel_for(thread_pool: Longs, task: Any, count: int, arguments: tuple[Any, ...]) -> None:
    """Run task(index, *arguments) for every index below `count`, and return when all have finished."""
    function, bundle = _bind(task, arguments)
    if count == 1:
        _run(function, bundle, 0)
        return
    thread_pool[FUNCTION], thread_pool[ARGUMENTS] = function, bundle
    thread_pool[COUNT] = thread_pool[UNFINISHED] = count
    _exchange(thread_pool + UNCLAIMED, count)
    while _run_one_task(thread_pool):
        pass
    spins = 0
    while _read(thread_pool + UNFINISHED) > 0:
        spins += 1
        # A worker that takes this long has lost its core. If ours falls idle, the system moves the worker to it.
        if spins > SPINS_BEFORE_SLEEP:
            _sleep_briefly()
        _sched_yield()


@export
def work_until_idle(thread_pool: Longs) -> None:
    idle_spins = 0
    while idle_spins < IDLE_SPINS:
        if _run_one_task(thread_pool):
            idle_spins = 0
        else:
            idle_spins += 1
            _sched_yield()
