"""`transcribe models`"""

import textwrap
from pathlib import Path

from cyclopts import App

from asr import ModelError, Settings
from asr.utils import DEFAULT_DETECTOR
from serving.cli.shared import report

LINE_CHARACTERS = 100
ADVICE = """Which to pick:
  auto       The default. It chooses among parakeet, canary, turbo, small and base for each passage.
  best       Three of those vote on each word. Fewer errors, in several times the time.
  parakeet   English and 24 other European languages: the fewest errors. It takes no prompt.
  canary     Parakeet's languages, translated into English or out of it.
  turbo      Whisper's 100 languages, and prompts.
  base       The fastest that is still usable, for live captions or a small machine."""

models = App(name="models")


@models.default
def show() -> None:
    """List the models that have short names, with their languages and abilities, and the disk cache's size."""
    from asr import model_store

    alike: dict[tuple, list[model_store.PublishedModel]] = {}
    for model in model_store.published_models():
        alike.setdefault((model.family, model.languages, model.abilities), []).append(model)
    for (_, languages, abilities), group in alike.items():
        for model in group:
            print(f"{model.name:<20}{model.hub_id}")
        _print_field("Languages", " ".join(languages) or "those that its own vocabulary lists")
        _print_field("Abilities", ", ".join(abilities))
        print()
    print(ADVICE, end="\n\n")
    print("BERT, RoBERTa, XLM-R and Qwen3 models that embed, classify or rerank text go by their hub ids.")
    print(f"\nThe disk cache in {model_store.cache_folder()} holds {_megabytes(model_store.cache_bytes())}.", end=" ")
    print("`transcribe models clear-cache` empties it.")


@models.command
def clear_cache() -> None:
    """Delete the quantised weights, compiled kernels and memory profiles, which are made again when next needed.

    Downloaded models stay. They are in the Hugging Face cache: see `hf cache ls` and `hf cache rm`.
    """
    from asr import model_store

    print(f"Deleted {_megabytes(model_store.clear_cache())} in {model_store.cache_folder()}")


@models.command
def download(
    name: str,
    /,
    *more_names: str,
    to: Path | None = None,
    detector: str = DEFAULT_DETECTOR,
    diarize: bool = True,
    speaker_model: str | None = None,
) -> None:
    """Fetch models for use with no network: into the Hugging Face cache, or into a folder for --model FOLDER/NAME.

    Parameters
    ----------
    name
        auto, a short name or a hub id, with @REVISION to pin it.
    more_names
        Further models.
    to
        The folder. Each model gets a folder of its own in it, which is printed.
    detector
        The model to bring along for one that cannot tell the language, or none.
    diarize
        Bring along the two small models that tell speakers apart.
    speaker_model
        The speaker embedding model to bring, in place of the default.
    """
    from asr.model_store import download_models, export_models, export_speaker_models

    names, helper = [name, *more_names], None if detector.lower() == "none" else detector
    for folder in export_models(names, to, helper) if to else download_models([*names, helper or name]):
        print(folder, flush=True)
    if diarize:
        try:
            report(f"The speaker models are in {export_speaker_models(Settings(speaker_model=speaker_model), to)}")
        except ModelError as error:
            if speaker_model:
                raise
            report(f"warning: the speaker models were not brought along: {error}")


def _megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 10**6:,.1f} MB"


def _print_field(label: str, text: str) -> None:
    print(textwrap.fill(text, LINE_CHARACTERS, initial_indent=f"  {label:<18}", subsequent_indent=" " * 20))
