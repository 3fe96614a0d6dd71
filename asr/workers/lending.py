"""A long recording's windows on other workers' engines.

The pipeline stays with the recording's own worker, so the text is the same. A clip goes to one engine for good, and its
requests follow it as pickles. Whatever another engine does not answer, the recording's own does.
"""

import asyncio
import io
import os
import pickle
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, closing, suppress
from typing import Any, cast

from asr.contract.family import Family
from asr.core.errors import EngineCrashError, SaysoError
from asr.core.options import Options
from asr.engine.client import EngineClient
from asr.engine.requests import Clip, Request
from asr.loading.catalogue import Catalogue
from asr.loading.selections import SIZES
from asr.pipeline.hotwords import compile_hotwords
from asr.runtime import Runtime
from asr.sampling.hotwords import Hotwords
from asr.workers.link import Send

PROBES_PER_ENGINE = 4  # so that each has a window to encode, and then a batch to decode
# For a host's model. The owner holds one meanwhile, so two that waited for each other's room would never end.
MOST_LOAD_SECONDS = 3


class LendingClient(EngineClient):
    """The door to the engines for one recording. `call` reaches the pool."""

    def __init__(self, runtime: Runtime, options: Options, engines: int, call: Callable[..., Awaitable[Any]]) -> None:
        super().__init__(runtime.engine)
        self.probes_ahead = PROBES_PER_ENGINE * engines
        self._on_demand, self._options, self._call = runtime.on_demand, options, call
        self._loans: dict[Clip, tuple[asyncio.Future[bool], asyncio.Task[None]]] = {}
        self._may_lend = True

    def release(self, clip: Clip, keep: bool) -> None:
        if clip in self._loans:
            self._loans.pop(clip)[1].cancel()
        super().release(clip, keep)

    async def _ask(self, request: Request) -> Any:
        clip = request.clip
        if clip and self._may_lend and not self._is_closed:
            if clip not in self._loans:
                self._held.add(clip)
                self._lend(clip)
            if await asyncio.shield(self._loans[clip][0]) and (answer := await self._ask_host(clip, request)):
                return pickle.loads(answer)
            if clip not in self._loans:  # it has been released meanwhile, which cancels its requests
                raise asyncio.CancelledError
        return await super()._ask(request)

    def _lend(self, clip: Clip) -> None:
        is_lent: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        model = self._on_demand.name_of(clip.model) or clip.model.revision
        hotwords = self._options.hotwords, self._options.hotword_weight
        sent = pickle.dumps((model, (clip.samples, clip.sparse_padding, clip.priority), hotwords))

        def settle(is_elsewhere: bool) -> None:
            if not is_lent.done():
                is_lent.set_result(is_elsewhere)

        async def hold() -> None:
            with suppress(SaysoError):
                await self._call("lend", _key(clip), clip.priority, sent, on_item=settle)

        self._loans[clip] = is_lent, asyncio.create_task(hold())
        self._loans[clip][1].add_done_callback(lambda _: settle(False))

    async def _ask_host(self, clip: Clip, request: Request) -> bytes | None:
        _RequestPickler(sent := io.BytesIO()).dump(request)
        try:
            return await self._call("relay", _key(clip), sent.getvalue())
        except SaysoError as error:
            self._may_lend &= not isinstance(error, EngineCrashError)  # this recording may be the cause
            return None


class Host:
    """Runs other workers' clips on this one's engine. For the pipeline's loop."""

    def __init__(self, runtime: Runtime, catalogue: Catalogue) -> None:
        self._runtime, self._models = runtime, {model.revision: model for model in catalogue.loaded_models}
        self._guests: dict[object, tuple[EngineClient, Clip, Any]] = {}

    async def host(self, send_is_lent: Send, key: object, sent: bytes) -> None:
        """Keep a clip until this is cancelled."""
        name, fields, hotwords = pickle.loads(sent)
        on_demand = self._runtime.on_demand
        if not (name in self._models or (name in SIZES and await on_demand.loads_within(name, MOST_LOAD_SECONDS))):
            return
        async with AsyncExitStack() as stack:
            model = self._models.get(name) or await stack.enter_async_context(on_demand.using(name))
            client = stack.enter_context(closing(self._runtime.client()))
            self._guests[key] = client, Clip(cast(Family, model), *fields), hotwords
            stack.callback(self._guests.pop, key)
            await send_is_lent(True)
            await asyncio.Future()

    async def answer(self, key: object, sent: bytes) -> bytes | None:
        if key not in self._guests:
            return None
        client, clip, hotwords = self._guests[key]
        own = {"Clip": clip, "Family": clip.model, "Future": Future[Any]()}
        if hotwords[0] and b"Hotwords" in sent:
            own["Hotwords"] = (await asyncio.to_thread(compile_hotwords, clip.model, *hotwords)).search
        request = _RequestUnpickler(sent, own).load()
        request.arrival = clip.arrival
        return pickle.dumps(await client._ask(request))


class _RequestPickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        """Name what the other side has its own of."""
        return next((kind.__name__ for kind in (Clip, Family, Future, Hotwords) if isinstance(value, kind)), None)


class _RequestUnpickler(pickle.Unpickler):
    def __init__(self, sent: bytes, own: dict[str, Any]) -> None:
        super().__init__(io.BytesIO(sent))
        self._own = own

    def persistent_load(self, name: str) -> Any:
        return self._own[name]


def _key(clip: Clip) -> object:
    return os.getpid(), clip.arrival
