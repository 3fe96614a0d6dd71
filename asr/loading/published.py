"""The models that have short names, described without downloading them."""

from typing import NamedTuple

from asr.contract.family import Capabilities
from asr.loading.registry import FAMILIES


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
        "prompt": can.context_tokens,
        "hotwords": True,
        "needs --language or a detector": needs_detector and can.needs_language,
        "greedy only": not can.searches,
    }
    return tuple(remark for remark, holds in remarks.items() if holds)
