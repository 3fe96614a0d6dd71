import asyncio
import gc
import weakref

import numpy as np

from asr.core import memory


def test_what_a_burst_left_in_cycles_is_freed_once_the_server_is_idle(monkeypatch):
    monkeypatch.setattr(memory, "CHECK_SECONDS", 0)
    checks = []

    async def burst_then_rest():
        def is_idle():
            checks.append(audio() is None)
            return len(checks) > 3

        task = asyncio.create_task(memory.release_memory_when(is_idle))
        await asyncio.sleep(0)
        cycle = [np.ones(3 * memory.SLACK_BYTES, np.uint8)]
        cycle.append(cycle)
        audio = weakref.ref(cycle[0])
        del cycle
        while len(checks) < 5 and not task.done():
            await asyncio.sleep(0.001)

    gc.disable()
    try:
        asyncio.run(burst_then_rest())
    finally:
        gc.enable()
    assert checks[:5] == [False, False, False, False, True]
