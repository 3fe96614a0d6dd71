"""What the engine asks of whatever runs a model."""

from abc import ABC, abstractmethod
from typing import Any

from asr.engine.kv_cache import KVCacheManager
from asr.engine.requests import Request, ScheduledRequest
from asr.engine.sizes import CacheSpec, Limits
from asr.kernels.reference import Kernels


class Runner(ABC):
    """Runs one model's steps."""

    def __init__(self, model: Any, kernels: Kernels, kv_cache: KVCacheManager, limits: Limits) -> None:
        self.model = model
        self.kernels = kernels
        self.kv_cache = kv_cache
        self.limits = limits

    @classmethod
    def cache_spec(cls, model: Any, kernels: Kernels) -> CacheSpec:
        """Return the pages that the model keeps."""
        return CacheSpec()

    @classmethod
    def worst_case(cls, model: Any, kernels: Kernels, limits: Limits) -> tuple[list[list[Request]], int]:
        """Return rounds of dummy requests that take the most working memory, and the bytes of pages that they need.

        A profile needs an idle process, so a model that loads later has none, and declares its memory.
        """
        return [], 0

    @abstractmethod
    def execute(self, batch: list[ScheduledRequest]) -> None:
        """Run a step, and set `is_done` or `error` on the requests that it ends.

        If it raises, the requests must be as they were, since the engine then runs each of them alone.
        """

    def remove(self, request: Request) -> None:  # noqa: B027
        """Drop what is kept for a request that has finished or been preempted."""
