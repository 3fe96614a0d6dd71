"""What the routes of one server share."""

import time
from contextlib import AbstractContextManager
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from asr import Options, Transcriber
from serving.http.errors import ApiError
from serving.http.metrics import Metrics
from serving.http.request_queue import Place, RequestQueue
from serving.http.settings import ServerSettings
from serving.options import NO_DEFAULTS


class Service:
    def __init__(self, settings: ServerSettings, defaults: Options = NO_DEFAULTS) -> None:
        self.settings = settings
        self.defaults = defaults  # of every request
        self.queue = RequestQueue()
        self.draining_since: float | None = None  # on the monotonic clock
        self.metrics = Metrics(self.queue, lambda: self.loaded)
        self.started_at = int(time.time())
        self.loaded: Transcriber | None = None  # set once its models are warm
        self.has_speaker_models = False  # they load with the first request that needs them

    def place(self) -> AbstractContextManager[Place]:
        return self.queue.place(self.transcriber.settings.max_active + self.settings.max_queued)

    @property
    def transcriber(self) -> Transcriber:
        if self.loaded is None:
            raise ApiError(503, "the models are still loading", code="starting", headers={"Retry-After": "5"})
        if not self.loaded.is_alive:
            raise ApiError(503, "the engine has stopped, and the server must be restarted", code="engine_stopped")
        return self.loaded


async def _service_of(connection: HTTPConnection) -> Service:
    return connection.app.state.service


TheService = Annotated[Service, Depends(_service_of)]
