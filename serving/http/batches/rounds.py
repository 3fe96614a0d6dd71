"""Background work that is driven by the database, so that a restart is nothing special."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

from asr.utils import use_threads_of
from serving.http.errors import log


class Rounds(ABC):
    def __init__(self, name: str, round_seconds: float) -> None:
        self.working: dict[Any, asyncio.Task[None]] = {}
        self._name, self._round_seconds = name, round_seconds
        self._changed = asyncio.Event()

    @abstractmethod
    async def _round(self) -> None:
        """Bring the tasks in `working` into line with the database."""

    def wake(self) -> None:
        """Look at the database again, since it has changed."""
        self._changed.set()

    async def run(self) -> None:
        use_threads_of("job")
        try:
            while True:
                self._changed.clear()
                try:
                    await self._round()
                except Exception as error:
                    log.error("%s are held up, and will be tried again: %s", self._name, error)
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._round_seconds):
                        await self._changed.wait()
        finally:
            for task in self.working.values():
                task.cancel()
            await asyncio.gather(*self.working.values(), return_exceptions=True)
