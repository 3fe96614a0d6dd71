"""Texts that are ready for the engine, and the way from its outputs to their results."""

import asyncio
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from asr.contract.pooling import Activation, PoolingFamily, PoolingTask
from asr.engine.requests import Priority, TextTokens
from asr.runtime import Runtime

SHORT_TOKENS = 2048  # more than this ranks with a long recording, and gives way to short ones


class PoolingCall:
    """Await it, or call `result`, for an array for each input. The work starts then, and ends if that is cancelled."""

    def __init__(
        self,
        runtime: Runtime,
        model: PoolingFamily,
        task: PoolingTask,
        inputs: list[TextTokens],
        finish: Callable[[list[np.ndarray]], list[np.ndarray]],
    ) -> None:
        self.tokens = sum(len(text.ids) for text in inputs)
        self.is_job = False  # set it to run the texts behind all other work
        self._runtime, self._model, self._task, self._inputs, self._finish = runtime, model, task, inputs, finish

    def result(self) -> list[np.ndarray]:
        return self._runtime.wait(self._run(), is_interruptible=True)

    def __await__(self) -> Generator[Any, None, list[np.ndarray]]:
        return self._runtime.wait_async(self._run()).__await__()

    async def _run(self) -> list[np.ndarray]:
        priority = Priority.JOB if self.is_job else Priority.SHORT if self.tokens <= SHORT_TOKENS else Priority.LONG
        outputs = await self._runtime.client().pool(self._model, self._task, self._inputs, priority)
        return await asyncio.to_thread(self._finish, outputs)


def activate(values: np.ndarray, activation: Activation) -> np.ndarray:
    """Apply an activation along the last axis."""
    match activation:
        case "normalise":
            return values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-12)
        case "softmax":
            weights = np.exp(values - values.max(-1, keepdims=True))
            return weights / weights.sum(-1, keepdims=True)
        case "sigmoid":
            return np.exp(-np.logaddexp(0, -values))
    return values
