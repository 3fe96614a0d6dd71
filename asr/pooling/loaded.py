"""A text model on this process's engine."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from asr.contract.pooling import Activation, PoolingFamily, PoolingTask
from asr.core.checks import check_range
from asr.core.errors import OptionError
from asr.core.text_options import TextOptions
from asr.engine.requests import Priority, TextTokens
from asr.loading.load import LoadedModel
from asr.pooling.inputs import InputBuilder, Text, check_texts
from asr.pooling.text_model import PoolingCall, TextModel
from asr.runtime import Runtime

MAX_OUTPUT_VALUES = 2_000_000  # of one request. A vector for each token soon adds up

# Every embedder has these two kinds of input, under the first of these names that its prompts use, or with no prompt.
_PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}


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


class LoadedTextModel(TextModel):
    def __init__(self, runtime: Runtime, loaded: LoadedModel, name: str, source: str) -> None:
        assert isinstance(loaded.model, PoolingFamily)
        self._runtime, self._model, self._can = runtime, loaded.model, loaded.model.capabilities
        self.name, self.source, self.revision, self.backend = name, source, loaded.revision, loaded.kernels.name
        self.max_tokens = self._can.max_tokens
        self.labels = self._can.labels
        self.tasks = tuple(self._can.tasks)
        if "embed" in self.tasks:
            self.tasks += ("score",)  # by the cosine of two embeddings

    def prepare(
        self,
        task: PoolingTask,
        texts: Text | Sequence[Text],
        queries: Text | Sequence[Text] = (),
        options: TextOptions | None = None,
    ) -> PoolingCall:
        options = options or TextOptions()
        self._check(task, options)
        if task == "score":
            return self._prepare_scores(_listed(queries, "queries"), _listed(texts, "documents"), options)
        inputs = InputBuilder(self._model, options).singles(
            _listed(texts, "input"), "input", self._prompt(options.input_type)
        )
        rows = sum(len(text.ids) for text in inputs) if task.startswith("token_") else len(inputs)
        if (values := rows * (len(self.labels) or self._can.hidden_size)) > MAX_OUTPUT_VALUES:
            message = f"the result would hold {values:,} values, and the limit is {MAX_OUTPUT_VALUES:,}"
            raise OptionError(f"{message}; send fewer texts at once", "input")
        return self._call(task, inputs, partial(self._finish, task, options))

    def _prepare_scores(self, queries: Sequence[Text], documents: Sequence[Text], options: TextOptions) -> PoolingCall:
        if len(queries) not in (1, len(documents)):
            message = f"give one query, or one for each of the {len(documents)} documents, not {len(queries)}"
            raise OptionError(message, "queries")
        builder = InputBuilder(self._model, options)
        if "score" in self._can.tasks:
            pairs = builder.pairs(queries, documents)
            return self._call("score", pairs, partial(self._finish, "score", options))

        def cosines(outputs: list[np.ndarray]) -> list[np.ndarray]:
            directions = activate(np.stack(outputs), "normalise")
            return list((directions[: len(queries)] * directions[len(queries) :]).sum(1, keepdims=True))

        inputs = builder.singles(queries, "queries", self._prompt("query"), options.max_query_tokens)
        inputs += builder.singles(documents, "documents", self._prompt("document"), options.max_document_tokens)
        return self._call("embed", inputs, cosines)

    def _call(
        self, task: PoolingTask, inputs: list[TextTokens], finish: Callable[[list[np.ndarray]], list[np.ndarray]]
    ) -> PoolingCall:
        async def pool(priority: Priority) -> list[np.ndarray]:
            return await asyncio.to_thread(
                finish, await self._runtime.client().pool(self._model, task, inputs, priority)
            )

        return PoolingCall(self._runtime, sum(len(text.ids) for text in inputs), pool)

    def _finish(self, task: PoolingTask, options: TextOptions, outputs: list[np.ndarray]) -> list[np.ndarray]:
        activation = self._can.tasks[task] if options.activation else "none"
        return [activate(output[..., : options.dimensions], activation) for output in outputs]

    def _check(self, task: PoolingTask, options: TextOptions) -> None:
        if task not in self.tasks:
            raise OptionError(f"the model {self.name} cannot {task}: its tasks are {', '.join(self.tasks)}", "model")
        embeds, scores = task in ("embed", "token_embed"), task == "score"
        applies = {
            "dimensions": embeds,
            "input_type": embeds,
            "max_query_tokens": scores,
            "max_document_tokens": scores,
            "instruction": self._can.takes_instruction,
        }
        for option, holds in applies.items():
            if not holds and getattr(options, option) is not None:
                raise OptionError(f"the model {self.name} has no use for {option} in the task {task}", option)
        if not options.special_tokens and task == "score" and task in self._can.tasks:
            raise OptionError("a reranker needs its special tokens, to tell query from document", "special_tokens")
        check_range("dimensions", options.dimensions, 1, self._can.hidden_size)

    def _prompt(self, input_type: str | None) -> str:
        prompts = self._can.prompts
        if input_type is None:
            return self._can.default_prompt
        if input_type in _PROMPT_NAMES:
            return next(filter(None, map(prompts.get, _PROMPT_NAMES[input_type])), self._can.default_prompt)
        if input_type not in prompts:
            known = ", ".join({**_PROMPT_NAMES, **prompts})
            raise OptionError(f"the model {self.name} has no input_type {input_type!r:.50}, only {known}", "input_type")
        return prompts[input_type]


def _listed(texts: Any, name: str) -> Sequence[Text]:
    """Return the texts as a list. One text may stand for a list of one."""
    many = isinstance(texts, Iterable) and not isinstance(texts, str | bytes)
    listed = list(texts) if many else [texts]
    listed = [listed] if many and listed and isinstance(listed[0], int) else listed
    check_texts(listed, name)
    return listed
