"""Stopping work for a client that has left."""

import asyncio
from collections.abc import Coroutine
from typing import Any, NoReturn, TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

T = TypeVar("T")


async def first_to_end(*coroutines: Coroutine[Any, Any, T]) -> T:
    """Return the outcome of the first. The others are cancelled, and have cleaned up by the time that this returns."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()


async def hang_up(receive: Receive) -> NoReturn:
    """Raise when the client leaves. For a request whose body has been read."""
    while (await receive())["type"] != "http.disconnect":
        pass
    raise ClientDisconnect
