"""The bound on requests and sockets in progress, beyond which a client gets 429."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from serving.http.errors import ApiError

RETRY_SECONDS = (2, 6)  # spread out, so that those who were refused together do not return together


def overloaded(message: str) -> ApiError:
    return ApiError(429, message, code="server_busy", headers={"Retry-After": str(random.randint(*RETRY_SECONDS))})


@dataclass(eq=False)
class Place:
    is_active: Callable[[], bool] = lambda: False  # or else it is uploading, or waiting for the transcriber


class RequestQueue:
    def __init__(self) -> None:
        self.places: set[Place] = set()
        self.sockets = 0

    @property
    def active(self) -> int:
        return sum(place.is_active() for place in self.places)

    @contextmanager
    def place(self, max_places: int) -> Iterator[Place]:
        """Hold a place. It is taken before the upload is read, which also bounds the disk that uploads take."""
        if len(self.places) >= max_places:
            raise overloaded(f"the server is busy with {len(self.places)} requests; try again shortly")
        self.places.add(place := Place())
        try:
            yield place
        finally:
            self.places.remove(place)
