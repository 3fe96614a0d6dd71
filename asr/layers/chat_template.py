"""A checkpoint's chat template, which lays out its prompt. It is Jinja, and is rendered in Jinja's sandbox."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint

if TYPE_CHECKING:
    from jinja2 import Template

TEMPLATE_FILE = "chat_template.jinja"
EARLIER_TEMPLATE_FILE = "chat_template.json"


def render_chat(checkpoint: Checkpoint, messages: Sequence[dict[str, Any]]) -> str | None:
    """Return the text that the model's answer to these messages follows. None if the checkpoint has no template."""
    path = checkpoint.folder / TEMPLATE_FILE
    source = checkpoint.settings(EARLIER_TEMPLATE_FILE).get("chat_template")
    if not (source or path.exists()):
        return None
    # A template may name the tokenizer's special tokens, such as bos_token.
    settings = checkpoint.settings("tokenizer_config.json")
    tokens = {name: text for name, text in settings.items() if name.endswith("_token") and isinstance(text, str)}
    try:
        template = _compiled(path.read_text(encoding="utf-8") if path.exists() else source)
        return template.render(tokens, messages=messages, add_generation_prompt=True, raise_exception=_refuse)
    except Exception as error:  # a template's expressions can raise anything
        raise ModelError(f"cannot follow the chat template in {checkpoint.folder}: {error}") from error


@cache
def _compiled(source: str) -> "Template":
    from jinja2.sandbox import ImmutableSandboxedEnvironment  # the other families start without it

    # Templates are written for these settings, which are those of transformers.
    settings: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "extensions": ["jinja2.ext.loopcontrols"]}
    return ImmutableSandboxedEnvironment(**settings).from_string(source)


def _refuse(message: str) -> None:
    raise ValueError(message)
