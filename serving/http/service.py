"""What the routes of one server share."""

import time
from typing import TYPE_CHECKING, Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from serving.http.admission import Admission
from serving.http.errors import ApiError
from serving.http.metrics import Metrics
from serving.http.settings import ServerSettings

if TYPE_CHECKING:
    from asr import Transcriber
    from serving.jobs.server.runner import Jobs


class Service:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.admission = Admission(settings.max_active, settings.max_queued)
        self.sockets = 0
        self.metrics = Metrics(self)
        self.started_at = int(time.time())
        self.loaded: Transcriber | None = None  # set once its models are warm
        self.jobs: Jobs | None = None  # set then too, with a data folder

    @property
    def transcriber(self) -> "Transcriber":
        if self.loaded is None:
            raise ApiError(503, "the models are still loading", code="starting", headers={"Retry-After": "5"})
        if not self.loaded.status().alive:
            raise ApiError(503, "the engine has stopped, and the server must be restarted", code="engine_stopped")
        return self.loaded


async def _service_of(connection: HTTPConnection) -> Service:
    return connection.app.state.service


TheService = Annotated[Service, Depends(_service_of)]
