"""One request on its way through prepare, run and respond."""

import re
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from asr import BaseTranscriber, OptionError, PoolingCall, TextModel
from serving.http.errors import ApiError
from serving.http.pooling.fields import Fields, TextTask

F = TypeVar("F", bound=Fields)

UNPAIRED_TASKS: tuple[TextTask, ...] = ("embed", "classify", "token_embed", "token_classify")


@dataclass
class PreparedRequest(Generic[F]):
    fields: F
    model: TextModel
    call: PoolingCall
    outputs: list[np.ndarray] = field(default_factory=list)  # for each input, once it has run

    async def run(self) -> None:
        self.outputs = await self.call


def prepare(kind: type[F], body: bytes, transcriber: BaseTranscriber) -> PreparedRequest[F]:
    """Parse, choose the model and tokenise. Whatever is wrong with a request is found here."""
    fields = kind.model_validate_json(body)
    try:
        asked = fields.text_request()
        model, task = _choose(fields.model, (asked.task,) if asked.task else UNPAIRED_TASKS, transcriber)
        return PreparedRequest(fields, model, model.prepare(task, asked.texts, asked.queries, asked.options))
    except OptionError as error:
        if (name := fields.field_names().get(error.option or "")) is None:
            raise
        raise OptionError(re.sub(rf"^{error.option}\b", name, str(error)), name) from None


def _choose(name: str, tasks: tuple[TextTask, ...], transcriber: BaseTranscriber) -> tuple[TextModel, TextTask]:
    """Choose a model by its name or hub id. With neither, one made for the task goes before one that can do it."""
    able = [(model, task) for model in transcriber.text_models.values() for task in tasks if task in model.tasks]
    able.sort(key=lambda choice: choice[0].tasks.index(choice[1]))
    named = [choice for choice in able if name in ("", choice[0].name)]
    if chosen := named or [choice for choice in able if choice[0].source == name]:
        return chosen[0]

    work, names = " or ".join(tasks), ", ".join(dict.fromkeys(model.name for model, _ in able))
    advice = f"loaded models that can {work}: {names}" if able else f"no loaded model can {work}"
    loaded = [(model.name, model.source) for model in transcriber.models.values()]
    loaded += [(model.name, model.source) for model in transcriber.text_models.values()]
    if name and not any(name in known_as for known_as in loaded):
        raise ApiError(404, f"the model {name[:100]!r} is not loaded; {advice}", param="model", code="model_not_found")
    message = f"the model {name!r} cannot {work}; {advice}" if name else f"{advice}; serve one with --model"
    raise ApiError(400, message, param="model", code="unsupported_task")
