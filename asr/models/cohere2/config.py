"""The sizes of the encoder and the decoder, from config.json."""

from dataclasses import dataclass
from typing import Any

from asr.layers.checkpoint import require
from asr.layers.rms_blocks import BlockSizes

# What transformers takes for a setting that the file leaves out.
ENCODER_DEFAULTS = {
    "hidden_size": 1280,
    "intermediate_size": 3840,
    "num_hidden_layers": 48,
    "num_mel_bins": 128,
    "subsampling_conv_channels": 256,
    "conv_kernel_size": 9,
}
DECODER_DEFAULTS = {
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 8,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "vocab_size": 16384,
    "max_position_embeddings": 4096,
}


@dataclass(frozen=True, kw_only=True)
class StackSizes(BlockSizes):
    layers: int
    rotary_base: float

    @classmethod
    def parse(cls, config: dict[str, Any], biased: tuple[str, ...]) -> "StackSizes":
        rotary = config.get("rope_parameters") or config.get("rope_scaling") or {}
        require(config, hidden_act="silu", attention_bias=False, mlp_bias="up_proj" in biased)
        require(config | rotary, rope_type="default", partial_rotary_factor=1)
        heads = config.get("num_attention_heads", 8)
        return cls(
            hidden_size=config["hidden_size"],
            intermediate_size=config["intermediate_size"],
            layers=config["num_hidden_layers"],
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head_dim=config.get("head_dim") or config["hidden_size"] // heads,
            epsilon=config.get("rms_norm_eps", 2.44140625e-10),
            rotary_base=(config | rotary).get("rope_theta", 10_000),
            biased=biased,
            head_norms=True,
        )
