"""A Qwen model's sizes, from its config.json."""

from dataclasses import dataclass
from typing import Any

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint, require
from asr.layers.rms_blocks import BlockSizes


def language_model_folder(checkpoint: Checkpoint, name: str) -> Checkpoint:
    """Return the folder, within a speech model's, of the language model that it was built on."""
    folder = checkpoint.folder / name
    if not (folder / "config.json").exists():
        raise ModelError(f"{checkpoint.folder} lacks its language model's files: there is no {name}/config.json")
    return Checkpoint(folder)


@dataclass(frozen=True, kw_only=True)
class QwenConfig(BlockSizes):
    vocab_size: int
    layers: int
    rotary_base: float
    tied: bool

    @classmethod
    def parse(cls, config: dict[str, Any]) -> "QwenConfig":
        """Whatever the file leaves out takes the value that transformers would give it."""
        is_qwen3 = config["model_type"] == "qwen3"
        rotary = config.get("rope_parameters") or config.get("rope_scaling") or {}
        require(config, model_type="qwen3" if is_qwen3 else "qwen2", hidden_act="silu", use_sliding_window=False)
        require(rotary, rope_type="default", type="default")
        hidden_size, heads = config["hidden_size"], config["num_attention_heads"]
        qwen3_biases = ("q_proj", "k_proj", "v_proj", "o_proj") if config.get("attention_bias") else ()
        return cls(
            vocab_size=config["vocab_size"],
            hidden_size=hidden_size,
            intermediate_size=config["intermediate_size"],
            layers=config["num_hidden_layers"],
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head_dim=config.get("head_dim") or (128 if is_qwen3 else hidden_size // heads),
            epsilon=config.get("rms_norm_eps", 1e-6),
            rotary_base=rotary.get("rope_theta", config.get("rope_theta", 10_000)),
            biased=qwen3_biases if is_qwen3 else ("q_proj", "k_proj", "v_proj"),
            head_norms=is_qwen3,
            tied=config.get("tie_word_embeddings", False),
        )
