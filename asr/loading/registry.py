"""The model families, and the models that have short names, described without downloading them."""

import functools
import inspect
from typing import NamedTuple

from asr.contract.family import Capabilities, Family
from asr.contract.model import Model
from asr.contract.pooling import PoolingFamily
from asr.contract.thresholds import Thresholds
from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint
from asr.models.bert.family import Bert, Roberta
from asr.models.canary.family import Canary
from asr.models.cohere.family import Cohere
from asr.models.cohere2.family import Cohere2
from asr.models.firered.family import FireRedAed, FireRedLid
from asr.models.firered_llm.family import FireRedLlm
from asr.models.funasr.family import FunAsr
from asr.models.parakeet.family import Parakeet
from asr.models.qwen3_asr.family import Qwen3Asr
from asr.models.qwen_reranker.family import QwenReranker
from asr.models.wav2vec2.family import Wav2Vec2
from asr.models.whisper.family import Whisper

FAMILIES: list[type[Family]] = []
POOLING_FAMILIES: list[type[PoolingFamily]] = []


def register(family: type[Family] | type[PoolingFamily]) -> None:
    """Add a family. An incomplete one fails here, by name, and not in the middle of a run."""
    for part in (family, family.decoder_class) if issubclass(family, Family) else (family,):
        if inspect.isabstract(part):
            missing = ", ".join(sorted(part.__abstractmethods__))
            raise TypeError(f"cannot register the family {family.__name__}: {part.__name__} lacks {missing}")
    if issubclass(family, Family):
        FAMILIES.append(family)
        published_capabilities.cache_clear()
    else:
        POOLING_FAMILIES.append(family)


def short_names() -> dict[str, str]:
    return {name: hub_id for family in FAMILIES for name, hub_id in family.short_names.items()}


@functools.cache
def published_capabilities() -> dict[str, Capabilities]:
    return {name: family.published_capabilities(name) for family in FAMILIES for name in family.short_names}


def published_thresholds(short_name: str) -> Thresholds:
    return next(family.thresholds for family in FAMILIES if short_name in family.short_names)


def family_of(checkpoint: Checkpoint) -> type[Model]:
    """Return the first family that recognises the checkpoint."""
    families: list[type[Model]] = [*FAMILIES, *POOLING_FAMILIES]
    for family in families:
        if family.recognises(checkpoint):
            return family
    model_type = checkpoint.settings("config.json").get("model_type")
    found = f"its model_type is {model_type!r}" if model_type else "it has no config.json with a model_type"
    known = ", ".join(family.__name__ for family in families)
    raise ModelError(f"{checkpoint.folder} holds no model that Sayso runs ({known}): {found}")


class PublishedModel(NamedTuple):
    name: str
    hub_id: str
    family: str
    languages: tuple[str, ...]
    abilities: tuple[str, ...]  # for people


def published_models() -> list[PublishedModel]:
    models = []
    for family in FAMILIES:
        for name, hub_id in family.short_names.items():
            can = family.published_capabilities(name)
            models.append(
                PublishedModel(name, hub_id, family.__name__, can.languages, _describe(can, family.needs_detector))
            )
    return models


def _describe(can: Capabilities, needs_detector: bool) -> tuple[str, ...]:
    if not can.transcribes:
        return ("only tells the language, as a --detector for any other model",)
    remarks = {
        "punctuation" if can.punctuates else "writes no punctuation": True,
        "punctuation switch": can.punctuation_switch,
        "ITN switch": can.itn_switch,
        "word times" if can.word_times else "word times by an aligner": True,
        "translates into English": can.translates,
        "translates out of English": can.translates_english_to,
        "prompt": can.context_tokens,
        "hotwords": True,
        "needs --language or a detector": needs_detector and can.needs_language,
        "greedy only": not can.searches,
    }
    return tuple(remark for remark, holds in remarks.items() if holds)


register(Whisper)
register(Parakeet)
register(Canary)
register(Cohere)
register(Cohere2)
register(FireRedLid)  # before the AED, which would take its folder too
register(FireRedAed)
register(FunAsr)
register(FireRedLlm)
register(Qwen3Asr)
register(Wav2Vec2)
register(Bert)
register(Roberta)
register(QwenReranker)
