"""An embedder, classifier or reranker, as the Python API shows it. This needs no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Generator, Sequence
from typing import Any

import numpy as np

from asr.core.loop import LoopThread
from asr.core.text_options import PoolingTask, Text, TextOptions
from asr.core.threads import Priority

SHORT_TOKENS = 2048  # more than this ranks with a long recording, and gives way to short ones

Pool = Callable[[Priority], Coroutine[Any, Any, list[np.ndarray]]]


class PoolingCall:
    """Await it, or call `result`, for an array for each input. The work starts then, and ends if that is cancelled."""

    def __init__(self, runtime: LoopThread, tokens: int, pool: Pool) -> None:
        self.tokens = tokens
        self.is_job = False  # set it to run the texts behind all other work
        self._runtime, self._pool = runtime, pool

    def result(self) -> list[np.ndarray]:
        return self._runtime.wait(self._run(), is_interruptible=True)

    def __await__(self) -> Generator[Any, None, list[np.ndarray]]:
        return self._runtime.wait_async(self._run()).__await__()

    async def _run(self) -> list[np.ndarray]:
        priority = Priority.JOB if self.is_job else Priority.SHORT if self.tokens <= SHORT_TOKENS else Priority.LONG
        return await self._pool(priority)


class TextModel(ABC):
    """One of `Transcriber.text_models`. Its methods may be called from any thread.

    A text is a string or a list of token ids. Keywords are fields of `TextOptions`.
    """

    name: str
    source: str
    revision: str
    backend: str
    max_tokens: int
    labels: tuple[str, ...]
    tasks: tuple[PoolingTask, ...]

    def embed(self, texts: Text | Sequence[Text], **options: Any) -> np.ndarray:
        """[texts, dimensions]"""
        return np.stack(self.prepare("embed", texts, options=TextOptions(**options)).result())

    def classify(self, texts: Text | Sequence[Text], **options: Any) -> np.ndarray:
        """[texts, labels]"""
        return np.stack(self.prepare("classify", texts, options=TextOptions(**options)).result())

    def score(self, queries: Text | Sequence[Text], documents: Text | Sequence[Text], **options: Any) -> np.ndarray:
        """[documents]: how well each answers the one query, or its own. Higher is better."""
        return np.concatenate(self.prepare("score", documents, queries, TextOptions(**options)).result())

    @abstractmethod
    def prepare(
        self,
        task: PoolingTask,
        texts: Text | Sequence[Text],
        queries: Text | Sequence[Text] = (),
        options: TextOptions | None = None,
    ) -> PoolingCall:
        """Check and tokenise the texts for any of `tasks`. To `score`, they are the documents."""
