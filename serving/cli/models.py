"""`transcribe models`"""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

from asr.core.settings import DEFAULT_DETECTOR

if TYPE_CHECKING:
    from asr.contract.family import Abilities

LINE_CHARACTERS = 100

models = App(name="models")


@models.default
def show() -> None:
    """List the models that have short names, with their languages and abilities."""
    from asr.loading.registry import FAMILIES

    for family in FAMILIES:
        alike: dict[Abilities, list[str]] = {}
        for name in family.short_names:
            alike.setdefault(family.published_abilities(name), []).append(name)
        for abilities, names in alike.items():
            for name in names:
                print(f"{name:<20}{family.short_names[name]}")
            _print_field("Languages", " ".join(abilities.languages) or "those that its own vocabulary lists")
            _print_field("Abilities", ", ".join(_describe(abilities, family.needs_detector)))
            print()
    print("BERT, RoBERTa, XLM-R and Qwen3 models that embed, classify or rerank text go by their hub ids.")


@models.command
def download(name: str, /, *more_names: str, to: Path, detector: str = DEFAULT_DETECTOR) -> None:
    """Put models into a folder that works with no network, as --model FOLDER/NAME.

    Parameters
    ----------
    name
        A short name or a hub id.
    more_names
        Further models.
    to
        The folder. Each model gets a folder of its own in it, which is printed.
    detector
        The model to bring along for one that cannot tell the language, or none.
    """
    from asr.loading.export import export_models

    for folder in export_models([name, *more_names], to, None if detector.lower() == "none" else detector):
        print(folder, flush=True)


def _describe(can: "Abilities", needs_detector: bool) -> list[str]:
    if not can.transcribes:
        return ["only tells the language, as a --detector for any other model"]
    remarks = {
        "punctuation" if can.punctuates else "writes no punctuation": True,
        "punctuation switch": can.punctuation_switch,
        "ITN switch": can.itn_switch,
        "word times" if can.word_times else "no word times": True,
        "translates into English": can.translates,
        "prompt": can.context_tokens,
        "hotwords": can.hotword_tokens or can.context_tokens,
        "needs --language or a detector": needs_detector,
    }
    return [remark for remark, holds in remarks.items() if holds]


def _print_field(label: str, text: str) -> None:
    print(textwrap.fill(text, LINE_CHARACTERS, initial_indent=f"  {label:<18}", subsequent_indent=" " * 20))
