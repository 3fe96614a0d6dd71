"""What the routes of one server share, and the bound on requests and sockets, beyond which a client gets 429."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from asr import BaseTranscriber, Options
from serving.http.errors import ApiError
from serving.http.metrics import Metrics
from serving.http.settings import ServerSettings
from serving.options import NO_DEFAULTS

if TYPE_CHECKING:
    from serving.http.batches.runner import ServerJobs

RETRY_SECONDS = (2, 6)  # spread out, so that those who were refused together do not return together


@dataclass(eq=False)
class Place:
    is_active: Callable[[], bool] = lambda: False  # or else it is uploading, or waiting for the transcriber


class Service:
    def __init__(self, settings: ServerSettings, defaults: Options = NO_DEFAULTS) -> None:
        self.settings = settings
        self.defaults = defaults  # of every request
        self.places: set[Place] = set()
        self.sockets = 0
        self.draining_since: float | None = None  # on the monotonic clock
        self.metrics = Metrics(self)
        self.started_at = int(time.time())
        self.loaded: BaseTranscriber | None = None  # set once its models are warm
        self.jobs: ServerJobs | None = None  # set after that, if there is a data folder
        self.has_speaker_models = False  # they load with the first request that needs them

    @contextmanager
    def place(self) -> Iterator[Place]:
        """Hold a place. It is taken before the upload is read, which also bounds the disk that uploads take."""
        if len(self.places) >= self.transcriber.settings.max_active + self.settings.max_queued:
            raise _overloaded(f"the server is busy with {len(self.places)} requests; try again shortly")
        self.places.add(place := Place())
        try:
            yield place
        finally:
            self.places.remove(place)

    @contextmanager
    def socket(self) -> Iterator[None]:
        """Count a realtime or Wyoming connection meanwhile."""
        if self.sockets >= self.settings.max_sockets:
            raise _overloaded(f"the server has its limit of {self.settings.max_sockets} live connections")
        self.sockets += 1
        try:
            yield
        finally:
            self.sockets -= 1

    @property
    def transcriber(self) -> BaseTranscriber:
        if self.loaded is None:
            raise ApiError(503, "the models are still loading", code="starting", headers={"Retry-After": "5"})
        if not self.loaded.is_alive:
            raise ApiError(503, "the engine has stopped, and the server must be restarted", code="engine_stopped")
        return self.loaded


def _overloaded(message: str) -> ApiError:
    return ApiError(429, message, code="server_busy", headers={"Retry-After": str(random.randint(*RETRY_SECONDS))})


async def _service_of(connection: HTTPConnection) -> Service:
    return connection.app.state.service


TheService = Annotated[Service, Depends(_service_of)]
