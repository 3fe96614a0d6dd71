"""The layouts of funasr, vLLM and transformers, all brought to funasr's tensor names and its config.yaml."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint, Readers, require
from asr.layers.weights import Weights
from asr.models.funasr.network import encoder_blocks
from asr.models.qwen.config import language_model_folder

MODEL_FILE = "model.pt"
LANGUAGE_MODEL = "Qwen3-0.6B"
CTC_VOCABULARY = "multilingual.tiktoken"
ORIGINAL_FILES = [
    (f"{LANGUAGE_MODEL}/config.json",),
    (f"{LANGUAGE_MODEL}/tokenizer.json",),
    (CTC_VOCABULARY, "config.yaml"),  # fetched if there is one, and not missed otherwise
    (MODEL_FILE,),
]
DEFAULT_LORA_ALPHA = 32

_PARTS = ("audio_encoder.", "audio_adaptor.", "llm.")
# From transformers' names to funasr's, once the encoder's blocks have theirs.
_NATIVE_NAMES = {
    r"^model\.multi_modal_projector\.layers": "audio_adaptor.blocks",
    r"^model\.multi_modal_projector\.linear_": "audio_adaptor.linear",
    r"^model\.language_model": "llm.model",
    r"^lm_head": "llm.lm_head",
    r"^(audio_.*)input_layernorm": r"\1norm1",
    r"^(audio_.*)post_attention_layernorm": r"\1norm2",
    r"^(audio_.*)([qkv])_proj": r"\1linear_\2",
    r"^(audio_.*)o_proj": r"\1linear_out",
    r"^(audio_.*)fsmn\.conv": r"\1fsmn_block",
    r"^(audio_.*)mlp\.fc": r"\1feed_forward.w_",
    r"tp_encoders\.\d+\.final_layernorm": "tp_norm",
    r"encoders0?\.\d+\.final_layernorm": "after_norm",
}


class FunAsrLayout(NamedTuple):
    weights: Weights
    config: dict[str, Any]
    language_model: Checkpoint  # for its config.json and tokenizer


def is_original(checkpoint: Checkpoint) -> bool:
    return _yaml_config(checkpoint).get("model") == "FunASRNano"


def is_for_vllm(checkpoint: Checkpoint) -> bool:
    return "FunASRForConditionalGeneration" in (checkpoint.settings("config.json").get("architectures") or ())


def is_native(checkpoint: Checkpoint) -> bool:
    return checkpoint.settings("config.json").get("model_type") == "fun_asr_nano"


def native_config(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return transformers' config.json. Refuses the first uploads, whose encoder is in three parts."""
    config = checkpoint.settings("config.json")
    if "num_timestamp_prediction_layers" not in config.get("audio_config", ()):
        advice = "Use fun-asr-nano, or the newest revision of FunAudioLLM/Fun-ASR-Nano-2512-hf"
        raise ModelError(f"{checkpoint.folder} is in an earlier layout of Fun-ASR, which Sayso does not run. {advice}")
    return config


def read_layout(weights: Weights) -> FunAsrLayout:
    if is_native(weights.checkpoint):
        return _read_native(weights)
    return _read_for_vllm(weights) if is_for_vllm(weights.checkpoint) else _read_original(weights)


def _read_original(weights: Weights) -> FunAsrLayout:
    """Read config.yaml, model.pt, and a folder with the language model's settings and tokenizer."""
    checkpoint, config = weights.checkpoint, _yaml_config(weights.checkpoint)
    # The trainer copies no files into its folder. Its config.yaml points to those of the model that it started from.
    started_from = checkpoint.folder / (config["llm_conf"].get("init_param_path") or LANGUAGE_MODEL)
    if (checkpoint.folder / LANGUAGE_MODEL).exists() or not started_from.is_dir():
        language_model = language_model_folder(checkpoint, LANGUAGE_MODEL)
    else:
        language_model = Checkpoint(started_from)
    return FunAsrLayout(weights.reading(_trained_tensors(checkpoint, config)), config, language_model)


def _read_for_vllm(weights: Weights) -> FunAsrLayout:
    """Read safetensors beside the language model's files, with the rest fixed as for Nano."""
    config = weights.checkpoint.settings("config.json")
    fixed = {"frontend_conf": {"n_mels": 80, "lfr_m": 7}, "audio_adaptor_conf": {"use_low_frame_rate": True}}
    language_model = Checkpoint(weights.checkpoint.folder, settings={"config.json": config | {"model_type": "qwen3"}})
    return FunAsrLayout(weights, fixed | config, language_model)


def _read_native(weights: Weights) -> FunAsrLayout:
    """Read transformers' layout: the same tensors under other names, without the CTC head."""
    checkpoint, native = weights.checkpoint, native_config(weights.checkpoint)
    encoder, adaptor = native["audio_config"], native["adaptor_config"]
    for part in (encoder, adaptor):
        require(part, hidden_act="relu", projector_hidden_act="relu")
    second_blocks = encoder["num_timestamp_prediction_layers"]
    first_blocks = encoder["num_hidden_layers"] - second_blocks
    config = {
        "frontend_conf": {"n_mels": encoder["num_mel_bins"], "lfr_m": encoder["num_stacked_frames"]},
        "audio_encoder_conf": {
            "num_blocks": first_blocks,
            "tp_blocks": second_blocks,
            "output_size": encoder["hidden_size"],
            "linear_units": encoder["intermediate_size"],
            "attention_heads": encoder["num_attention_heads"],
            "kernel_size": encoder.get("fsmn_kernel_size", 0),
        },
        "audio_adaptor_conf": {
            "n_layer": adaptor["num_hidden_layers"],
            "ffn_dim": adaptor["projector_hidden_size"],
            "intermediate_size": adaptor["intermediate_size"],
            "attention_heads": adaptor["num_attention_heads"],
            # transformers has no such setting and uses every row, but the one model published this way is Nano.
            "use_low_frame_rate": adaptor.get("use_low_frame_rate", True),
        },
    }

    blocks = dict(enumerate(encoder_blocks(first_blocks, second_blocks)))

    def renamed(name: str) -> str:
        name = re.sub(r"^model\.audio_tower\.layers\.(\d+)", lambda match: blocks.get(int(match[1]), match[0]), name)
        for pattern, replacement in _NATIVE_NAMES.items():
            name = re.sub(pattern, replacement, name)
        return name

    text_config = native["text_config"] | {"tie_word_embeddings": native.get("tie_word_embeddings", True)}
    readers = {renamed(name): read for name, read in checkpoint.tensors.items()}
    return FunAsrLayout(
        weights.reading(readers), config, Checkpoint(checkpoint.folder, settings={"config.json": text_config})
    )


def _yaml_config(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the contents of config.yaml, or nothing if there is no such file."""
    import yaml  # the other families start without it

    path = checkpoint.folder / "config.yaml"
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {}) if path.exists() else {}
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise ModelError(f"{path} is not a YAML mapping: {' '.join(str(error).split())}") from error


def _trained_tensors(checkpoint: Checkpoint, config: dict[str, Any]) -> Readers:
    """Return the tensors of model.pt. The trainer may leave the frozen ones out, and keeps LoRA factors unmerged."""
    if (shards := checkpoint.folder / MODEL_FILE).is_dir():
        raise ModelError(f"{shards} is a folder of DeepSpeed's shards: merge them into one file")
    readers = dict(checkpoint.readers(MODEL_FILE))
    left_out = [part for part in _PARTS if not any(name.startswith(part) for name in readers)]
    if initial := config.get("init_param"):
        path = checkpoint.folder / initial
        if path.is_file():
            readers = {**Checkpoint(path.parent).readers_of(path), **readers}
        elif left_out:
            raise ModelError(f"{MODEL_FILE} has no {left_out[0]}* tensors, and the init_param that has is gone: {path}")
    alpha = (config["llm_conf"].get("lora_conf") or {}).get("lora_alpha", DEFAULT_LORA_ALPHA)
    for layer in [name.removesuffix(".lora_A") for name in readers if name.endswith(".lora_A")]:
        parts = (readers[f"{layer}.{part}"] for part in ("weight", "lora_A", "lora_B"))
        readers[f"{layer}.weight"] = partial(_merged, alpha, *parts)
    return readers


def _merged(alpha: float, *parts: Callable[[], Tensor]) -> Tensor:
    weight, down, up = (read().float() for read in parts)
    return torch.addmm(weight, up, down, alpha=alpha / len(down))
