"""Models that are downloaded and loaded when first needed, and leave memory when another needs the room."""

import asyncio
import gc
import logging
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asr.contract.model import Model
from asr.core.errors import MemoryBudgetError, SaysoError
from asr.core.threads import on_daemon_thread, use_threads_of
from asr.engine.engine import EngineThread
from asr.engine.profile import resident_bytes
from asr.loading import sharing
from asr.loading.budget import SPEAKER_BATCH_BYTES, SPEAKER_WEIGHT_BYTES
from asr.loading.catalogue import Catalogue
from asr.loading.hub import find_model
from asr.loading.load import load_published
from asr.loading.selections import SIZES

log = logging.getLogger("sayso")

STEP_BYTES = 150e6  # by which a member's largest step exceeds the lead's, as `transcribe profile` measures them
LEAST_PAGE_BYTES = 200e6
RETRY_DOWNLOAD_SECONDS = 600


@dataclass
class _Resident:
    """A model that is in memory, or on its way there."""

    loading: asyncio.Task[Model]
    users: int = 0
    is_idle: asyncio.Event = field(default_factory=asyncio.Event)


class OnDemandModels:
    """For the pipeline's loop. Loading happens on other threads, so the engine goes on with what it has."""

    def __init__(self, catalogue: Catalogue, engine: EngineThread) -> None:
        self._catalogue, self._engine = catalogue, engine
        self._room_bytes = catalogue.memory.page_bytes - LEAST_PAGE_BYTES - STEP_BYTES
        # One model may fill the room. Several leave enough for the speaker models, which can come at any time.
        self._shared_room_bytes = self._room_bytes - SPEAKER_WEIGHT_BYTES - SPEAKER_BATCH_BYTES
        self._downloads: dict[str, tuple[Future[Path], float]] = {}  # with the time at which each began
        self._residents: OrderedDict[str, _Resident] = OrderedDict()  # least recently used first
        self._loaded: dict[str, _Resident] = {}  # also one that is leaving
        self._one_at_a_time = asyncio.Lock()
        self._preloads: dict[str, asyncio.Task[None]] = {}

    @property
    def most_bytes(self) -> int:
        """How much of the pages' memory these models may come to share."""
        names = {name for each in self._catalogue.selections.values() for name in each.members}
        size_bytes = min(sum(map(self._bytes, names - self._catalogue.permanent.keys())), self._shared_room_bytes)
        return int(size_bytes + STEP_BYTES) if size_bytes > 0 else 0

    def fits(self, name: str) -> bool:
        return name in self._catalogue.permanent or self._bytes(name) <= self._room_bytes

    def no_room_for(self, name: str) -> MemoryBudgetError:
        budget = sharing.engines() * self._catalogue.memory.budget_bytes
        needed = budget + sharing.engines() * (self._bytes(name) - self._room_bytes)
        advice = f"about {needed / 1e9 + 0.1:.1f} GB is needed"  # with a margin, so that it holds at the next start
        return MemoryBudgetError(f"the memory budget of {budget / 1e6:.0f} MB has no room for {name}: {advice}")

    async def download(self, name: str) -> Path:
        """Return the model's folder. A download that has failed raises the same error for a while."""
        earlier, began = self._downloads.get(name, (None, 0.0))
        has_failed = earlier and earlier.done() and earlier.exception()
        if not earlier or (has_failed and time.monotonic() > began + RETRY_DOWNLOAD_SECONDS):
            finding = on_daemon_thread(lambda: find_model(name, self._catalogue.beside))
            self._downloads[name] = finding, time.monotonic()
        return await asyncio.wrap_future(self._downloads[name][0])  # it has begun, so no caller can cancel it

    @asynccontextmanager
    async def using(self, name: str) -> AsyncIterator[Any]:
        """Keep a model in memory. Ask for no other meanwhile, since that may have to wait for this one's room."""
        if model := self._catalogue.permanent.get(name):
            yield model
            return
        if not self.fits(name):
            raise self.no_room_for(name)
        folder = await self.download(name)
        if name not in self._residents:
            self._residents[name] = _Resident(asyncio.create_task(self._load(name, folder)))
        self._residents.move_to_end(name)
        resident = self._residents[name]
        resident.users += 1
        resident.is_idle.clear()
        try:
            yield await asyncio.shield(resident.loading)
        finally:
            resident.users -= 1
            if not resident.users:
                resident.is_idle.set()

    def name_of(self, model: Model) -> str | None:
        loadings = ((name, resident.loading) for name, resident in self._loaded.items())
        return next((name for name, loading in loadings if loading.done() and loading.result() is model), None)

    async def loads_within(self, name: str, seconds: float) -> bool:
        """Return whether a model is in memory by then. If not, it goes on loading."""

        async def load() -> None:
            with suppress(SaysoError):  # whoever needs the model will be told
                async with self.using(name):
                    pass

        if name not in self._preloads or self._preloads[name].done():
            self._preloads[name] = asyncio.create_task(load())
        await asyncio.wait([self._preloads[name]], timeout=seconds)
        return name in self._residents and self._residents[name].loading.done()

    async def _load(self, name: str, folder: Path) -> Model:
        use_threads_of("job")
        resident, catalogue = self._residents[name], self._catalogue
        async with self._one_at_a_time:
            try:
                while sum(map(self._bytes, {*self._loaded, name})) > self._shared_room_bytes and self._loaded:
                    await self._unload_one()
                await self._take_from_pages({*self._loaded, name})
                model, kernels = await asyncio.to_thread(load_published, folder, catalogue.settings, catalogue.kernels)
            except Exception:
                del self._residents[name]  # so that the next request tries again
                raise
            await asyncio.wrap_future(self._engine.call(lambda engine: engine.add_model(model, kernels)))
            self._loaded[name] = resident
            await asyncio.to_thread(resident_bytes)  # which gives back what quantising has left in the allocator
        log.info("Model %s, %s", name, kernels.name)
        return model

    async def _unload_one(self) -> None:
        """Unload the model that has been idle longest. If none is idle, let one finish what it has begun."""
        name = min((each for each in self._residents if each in self._loaded), key=self._is_busy)
        resident = self._residents.pop(name)
        await resident.is_idle.wait()
        model = resident.loading.result()
        await asyncio.wrap_future(self._engine.call(lambda engine: engine.remove_model(model)))
        del self._loaded[name]
        for network in ("encoder", "decoder"):  # drafts that are on their way still read its tokens
            vars(model).pop(network, None)
        await asyncio.to_thread(gc.collect)
        log.info("The model %s has left memory, to make room", name)

    def _is_busy(self, name: str) -> bool:
        return self._residents[name].users > 0

    async def _take_from_pages(self, names: set[str]) -> None:
        size_bytes = int(STEP_BYTES + sum(map(self._bytes, names)))
        await asyncio.wrap_future(self._engine.call(lambda engine: engine.kv_cache.arena.give_up(size_bytes, self)))

    def _bytes(self, name: str) -> float:
        return SIZES[name].int8_bytes * (1 / sharing.engines() if self._catalogue.kernels.quantised else 4)
