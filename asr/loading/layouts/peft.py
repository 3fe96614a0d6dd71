"""PEFT's adapters (LoRA, rsLoRA, DoRA and AdaLoRA), merged into their base's weights as those are read."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint, Readers

CONFIG_FILE = "adapter_config.json"
WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")

_EMBEDDING, _HEAD = "model.decoder.embed_tokens.weight", "proj_out.weight"
_FACTOR = re.compile(r"(?P<module>.+)\.lora_(?P<factor>[ABE]|embedding_[AB]|magnitude_vector)(\.weight)?")
_FACTOR_SETS = [{"A", "B"}, {"A", "B", "E"}, {"A", "B", "magnitude_vector"}, {"embedding_A", "embedding_B"}]
_CHANGES_THE_BASE = ("pissa", "olora", "corda", "loftq", "lora_ga")  # ways to initialise
_MERGE_ADVICE = "merge it into its base with PEFT's merge_and_unload, and give the folder of that"


def recognises(folder: Path) -> bool:
    return (folder / CONFIG_FILE).exists()


def base_name(folder: Path) -> str:
    """Return the base model as the adapter names it: a hub id, with any revision, or a path."""
    settings = Checkpoint(folder).settings(CONFIG_FILE)
    name, revision = settings.get("base_model_name_or_path"), settings.get("revision")
    if not (name and isinstance(name, str)):
        raise ModelError(f"{folder / CONFIG_FILE} has no base_model_name_or_path")
    if Path(name).exists():
        return name
    # A path into the hub's cache on the machine that trained it.
    if cached := re.search(r"models--([^/\\]+?)--([^/\\]+)[/\\]snapshots[/\\](\w+)", name):
        return "{}/{}@{}".format(*cached.groups())
    return f"{name}@{revision}" if revision else name


def read(folder: Path, base: Checkpoint) -> Checkpoint:
    stored = Checkpoint(folder)
    settings, config = stored.settings(CONFIG_FILE), base.settings("config.json")
    _check_supported(folder, settings, config)

    # The head may be adapted apart from the embedding that it was tied to.
    readers = dict(base.tensors)
    if config.get("tie_word_embeddings", True) and _EMBEDDING in readers:
        readers[_HEAD] = readers[_EMBEDDING]
    original = dict(readers)
    factors: defaultdict[str, dict[str, Callable[[], Tensor]]] = defaultdict(dict)
    for stored_name, reader in stored.readers(*WEIGHT_FILES).items():
        name = stored_name.removeprefix("base_model.model.").replace(".base_layer.", ".")
        if (match := _FACTOR.fullmatch(name)) and f"{match['module']}.weight" in readers:
            factors[match["module"]][match["factor"]] = reader
        elif name in readers:  # a module that was trained whole
            readers[name] = reader
        else:
            raise ModelError(f"cannot apply the tensor {name} of the adapter in {folder}: {_MERGE_ADVICE}")
    if readers.get(_EMBEDDING) is not original.get(_EMBEDDING):  # it may have gained tokens
        config = config | {"vocab_size": len(readers[_EMBEDDING]())}
        if readers[_HEAD] is original[_EMBEDDING] and len(readers[_HEAD]()) != config["vocab_size"]:
            readers[_HEAD] = readers[_EMBEDDING]
    for module, its_factors in factors.items():
        if set(its_factors) not in _FACTOR_SETS:
            raise ModelError(f"cannot apply the adapter in {folder} to {module}: {_MERGE_ADVICE}")
        name = f"{module}.weight"
        readers[name] = partial(_merged, module, readers[name], its_factors, settings)

    config = config | {"tie_word_embeddings": readers.get(_HEAD) is readers.get(_EMBEDDING)}
    generation = base.settings("generation_config.json") | stored.settings("generation_config.json")
    return Checkpoint(folder, readers, {"config.json": config, "generation_config.json": generation})


def _check_supported(folder: Path, settings: dict[str, Any], base_config: dict[str, Any]) -> None:
    kind, initialisation = settings.get("peft_type"), str(settings.get("init_lora_weights")).lower()
    refusals = {
        f"its base is {base_config.get('model_type')!r}, not Whisper": base_config.get("model_type") != "whisper",
        f"its peft_type is {kind!r}, not LORA or ADALORA": kind not in ("LORA", "ADALORA"),
        f"it was initialised by {initialisation}, which changes the base": initialisation.startswith(_CHANGES_THE_BASE),
    }
    for cause, applies in refusals.items():
        if applies:
            raise ModelError(f"cannot run the adapter in {folder}, since {cause}: {_MERGE_ADVICE}")


def _merged(module: str, read_base: Callable[[], Tensor], readers: Readers, settings: dict[str, Any]) -> Tensor:
    weight, factors = read_base().float(), {name: read().float() for name, read in readers.items()}
    if "embedding_A" in factors:
        up, down = factors["embedding_A"].T, factors["embedding_B"].T
    else:
        up, down = factors["B"].flatten(1), factors["A"].flatten(1)  # [outputs, rank], [rank, inputs * taps]
    if (len(up), down.shape[1]) != weight.flatten(1).shape or up.shape[1] != len(down):
        raise ModelError(f"the adapter's {module} does not fit that of its base, whose shape is {tuple(weight.shape)}")
    update = up @ (down * factors.get("E", 1))
    merged = weight + _scale(module, len(down), settings) * update.view_as(weight)
    if "magnitude_vector" in factors:  # DoRA gives each output a length of its own
        gain = factors["magnitude_vector"].flatten() / merged.flatten(1).norm(dim=1)
        merged *= gain.view(-1, *[1] * (merged.dim() - 1))
    return merged


def _scale(module: str, rank: int, settings: dict[str, Any]) -> float:
    if settings["peft_type"] == "ADALORA":  # its ranks shrink in training, and its scale stays
        return settings["lora_alpha"] / settings["init_r"]
    patterns = settings.get("alpha_pattern") or {}
    alphas = [alpha for pattern, alpha in patterns.items() if re.fullmatch(rf"(.*\.)?({pattern})", module)]
    alpha = alphas[0] if alphas else settings["lora_alpha"]
    return alpha / (math.sqrt(rank) if settings.get("use_rslora") else rank)
