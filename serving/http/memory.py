"""Giving back the memory that a burst of requests leaves behind."""

import asyncio
import ctypes
import gc
from collections.abc import Callable
from typing import NoReturn

import psutil

CHECK_SECONDS = 2
SLACK_BYTES = 32 * 10**6  # less is not worth the page faults of taking it again


async def release_memory_when(is_idle: Callable[[], bool]) -> NoReturn:
    process = psutil.Process()
    settled_bytes = process.memory_info().rss
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        if is_idle() and process.memory_info().rss > settled_bytes + SLACK_BYTES:
            await asyncio.to_thread(_release_memory)
            settled_bytes = process.memory_info().rss


def _release_memory() -> None:
    gc.collect()  # a cancelled request's traceback holds its audio in a cycle
    if psutil.LINUX and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)  # glibc keeps what each thread has freed
