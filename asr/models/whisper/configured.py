"""The language and task that a fine-tune's generation settings give it."""

from typing import Any, NamedTuple

from asr.core.errors import ModelError
from asr.core.languages import NAMES
from asr.models.whisper.vocabulary import WhisperVocabulary

_CODES = {name: code for code, name in NAMES.items()}


class Configured(NamedTuple):
    language_token: int | None
    translates: bool


def read_configured(generation: dict[str, Any], vocabulary: WhisperVocabulary) -> Configured:
    """Read `language` and `task`, or else the `forced_decoder_ids` that older releases of transformers wrote."""
    forced = [token for _, token in generation.get("forced_decoder_ids") or []]
    translates = generation["task"] == "translate" if generation.get("task") else vocabulary.translate in forced
    if isinstance(language := generation.get("language"), str):
        name = language.lower().removeprefix("<|").removesuffix("|>")
        token = vocabulary.named.get(f"<|{_CODES.get(name, name)}|>")
        if token is None:
            raise ModelError(f"the model is configured for the language {language!r}, which its tokenizer lacks")
        return Configured(token, translates)
    # OpenAI's own config.json forces English, and fine-tunes for every language have inherited that.
    others = [token for code, token in vocabulary.languages.items() if token in forced and code != "en"]
    return Configured(others[0] if others else None, translates)
