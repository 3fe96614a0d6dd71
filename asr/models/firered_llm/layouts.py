"""The two layouts, both brought to the merged one's names: encoder.*, encoder_projector.* and llm.*."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asr.core.errors import ModelError
from asr.features.kaldi import Normalisation
from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint, Readers
from asr.layers.weights import Weights
from asr.models.qwen.config import language_model_folder

TUNED_FILE = "model.pth.tar"
ENCODER_FILE = "asr_encoder.pth.tar"
LANGUAGE_MODEL = "Qwen2-7B-Instruct"
ORIGINAL_FILES = [
    (ENCODER_FILE,),
    (TUNED_FILE,),
    (f"{LANGUAGE_MODEL}/config.json",),
    (f"{LANGUAGE_MODEL}/tokenizer.json",),
    [f"{LANGUAGE_MODEL}/{pattern}" for pattern in WEIGHT_FILES],
]

LORA_ALPHA = 16  # fixed in the makers' code, and stored nowhere
_LORA_PREFIX = "llm.base_model.model."


class FireRedLlmLayout(NamedTuple):
    weights: Weights
    encoder_sizes: dict[str, Any]
    normalisation: Normalisation
    joined_rows: int  # how many encoder rows make one row of the prompt
    language_model: Checkpoint  # for its config.json and tokenizer


def is_merged(checkpoint: Checkpoint) -> bool:
    return "FireRedASR2ForConditionalGeneration" in (checkpoint.settings("config.json").get("architectures") or ())


def is_original(checkpoint: Checkpoint) -> bool:
    """Whether this is the makers' layout. Without its weights, only the lack of a dictionary shows it."""
    names = {path.name for path in checkpoint.folder.iterdir()}
    return ENCODER_FILE in names or ("cmvn.ark" in names and not names & {"dict.txt", TUNED_FILE})


def read_merged(weights: Weights) -> FireRedLlmLayout:
    config, front_end = (weights.checkpoint.settings(name) for name in ("config.json", "preprocessor_config.json"))
    normalisation = Normalisation(torch.tensor(front_end["means"]), torch.tensor(front_end["inverse_std_variences"]))
    joined_rows = config["encoder_downsample_rate"]
    return FireRedLlmLayout(weights, config["audio_encoder_conf"], normalisation, joined_rows, weights.checkpoint)


def read_original(weights: Weights) -> FireRedLlmLayout:
    """Read the makers' layout: what training changed, over the models that it started from."""
    checkpoint = weights.checkpoint
    language_model = language_model_folder(checkpoint, LANGUAGE_MODEL)
    arguments = _training_arguments(checkpoint, TUNED_FILE)
    tuned = checkpoint.readers(TUNED_FILE)
    base = {f"llm.{name}": read for name, read in language_model.readers(*WEIGHT_FILES).items()}
    readers = {**checkpoint.readers(ENCODER_FILE), **base, **tuned}
    if (arguments.get("use_lora") and not arguments.get("freeze_llm")) or any(".lora_" in name for name in tuned):
        readers |= _with_lora(base, tuned)
    return FireRedLlmLayout(
        weights.reading(readers),
        _training_arguments(checkpoint, ENCODER_FILE),
        Normalisation.read(checkpoint.folder / "cmvn.ark"),
        arguments["encoder_downsample_rate"],
        language_model,
    )


def _training_arguments(checkpoint: Checkpoint, file_name: str) -> dict[str, Any]:
    """Empty if the file has none, so that the first one needed is reported as missing."""
    return getattr(checkpoint.unpickle(file_name).get("args"), "__dict__", {})


def _with_lora(base: Readers, tuned: Readers) -> Readers:
    """Yield each of the language model's projections, with its low-rank update added as it is read."""
    return {name: partial(_merge, name, read, tuned) for name, read in base.items() if name.endswith("_proj.weight")}


def _merge(name: str, read_base: Callable[[], Tensor], tuned: Readers) -> Tensor:
    layer = _LORA_PREFIX + name.removeprefix("llm.").removesuffix(".weight")
    factors = [f"{layer}.lora_{part}.default.weight" for part in "AB"]
    for factor in factors:
        if factor not in tuned:
            raise ModelError(f"{TUNED_FILE} has no tensor {factor}")
    weight, (down, up) = read_base().float(), (tuned[factor]().float() for factor in factors)
    rank = len(down)
    if (down.shape, up.shape) != ((rank, weight.shape[1]), (len(weight), rank)):
        shapes = f"{tuple(down.shape)} and {tuple(up.shape)}"
        raise ModelError(f"the LoRA factors of {layer} have shapes {shapes}, which do not fit {tuple(weight.shape)}")
    return torch.addmm(weight, up, down, alpha=LORA_ALPHA / rank)
