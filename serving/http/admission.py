"""The bounded queue in front of the transcriber."""

import asyncio
import random
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext

from serving.http.errors import ApiError

LONG_SHARE = 0.25  # of the active places, so that long recordings never shut out short ones
RETRY_SECONDS = (2, 6)  # spread out, so that those who were refused together do not return together


def overloaded(message: str) -> ApiError:
    return ApiError(429, message, code="server_busy", headers={"Retry-After": str(random.randint(*RETRY_SECONDS))})


class Admission:
    def __init__(self, max_active: int, max_queued: int) -> None:
        self.admitted = self.active = 0
        self._max_admitted = max_active + max_queued
        self._turns = asyncio.Semaphore(max_active)
        self._long_turns = asyncio.Semaphore(max(1, int(max_active * LONG_SHARE)))

    @contextmanager
    def place(self) -> Iterator[None]:
        """Held from before the upload is read, which also bounds the disk that uploads take."""
        if self.admitted >= self._max_admitted:
            raise overloaded(f"the server is busy with {self.admitted} requests; try again shortly")
        self.admitted += 1
        try:
            yield
        finally:
            self.admitted -= 1

    @asynccontextmanager
    async def turn(self, is_long: bool) -> AsyncIterator[None]:
        async with self._long_turns if is_long else nullcontext(), self._turns:
            self.active += 1
            try:
                yield
            finally:
                self.active -= 1
