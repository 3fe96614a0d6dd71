"""The Whisper models that OpenAI and distil-whisper have published."""

from typing import Any

_SIZES = "tiny tiny.en base base.en small small.en medium medium.en large-v2 large-v3 large-v3-turbo"
_ALIASES = {"turbo": "large-v3-turbo", "large": "large-v3", "large-v1": "large"}
_DISTILLED = "distil-small.en distil-medium.en distil-large-v2 distil-large-v3 distil-large-v3.5"
HUB_IDS = {
    **{name: f"openai/whisper-{_ALIASES.get(name, name)}" for name in [*_SIZES.split(), *_ALIASES]},
    **{name: f"distil-whisper/{name}" for name in _DISTILLED.split()},
}

ENGLISH_TOKENS, MULTILINGUAL_TOKENS, V3_TOKENS = 51864, 51865, 51866
_SIZE_BY_WIDTH = {384: "tiny", 512: "base", 768: "small", 1024: "medium"}
_TURBO_LAYERS = 4


def original_of(config: dict[str, Any]) -> str | None:
    """Return the hub id of OpenAI's model with this vocabulary and the nearest size, if any has the vocabulary."""
    tokens, size = config.get("vocab_size"), _SIZE_BY_WIDTH.get(config.get("d_model", 0))
    if tokens == ENGLISH_TOKENS:
        return HUB_IDS[f"{size or 'medium'}.en"]
    if tokens == MULTILINGUAL_TOKENS:
        return HUB_IDS[size or "large-v2"]
    if tokens == V3_TOKENS:
        return HUB_IDS["turbo" if config.get("decoder_layers") == _TURBO_LAYERS else "large-v3"]
    return None
