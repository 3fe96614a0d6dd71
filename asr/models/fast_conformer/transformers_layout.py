"""The encoder under the names and settings that transformers gives it."""

import re
from typing import Any

from asr.layers.checkpoint import require
from asr.layers.weights import Weights
from asr.models.fast_conformer.encoder import EncoderSizes, FastConformer

WINDOW_SECONDS = 30  # the models take more, but in longer windows they skip whole sentences

_NEMO_NAMES = {
    r"subsampling\.layers": "pre_encode.conv",
    r"subsampling\.linear": "pre_encode.out",
    r"relative_k_proj": "linear_pos",
    r"o_proj": "linear_out",
    r"\b([qkv])_proj": r"linear_\1",
    r"\bbias_([uv])": r"pos_bias_\1",
    r"conv\.norm": "conv.batch_norm",
}


def nemo_name(name: str) -> str:
    for pattern, replacement in _NEMO_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def build_encoder(weights: Weights, config: dict[str, Any], projection: tuple[str, int] | None) -> FastConformer:
    """Build the encoder from its own `config`, whose defaults are those of transformers."""
    hidden_size, heads = config["hidden_size"], config["num_attention_heads"]
    require(config, hidden_act="silu", subsampler_hidden_act="relu", num_key_value_heads=heads)
    require(config, subsampling_factor=8, subsampling_conv_kernel_size=3, subsampling_conv_stride=2)
    sizes = EncoderSizes(
        mel_bins=config["num_mel_bins"],
        subsampling_channels=config["subsampling_conv_channels"],
        layers=config["num_hidden_layers"],
        hidden_size=hidden_size,
        heads=heads,
        intermediate_size=config["intermediate_size"],
        conv_kernel_size=config["conv_kernel_size"],
        window_seconds=WINDOW_SECONDS,
        has_linear_biases=config.get("attention_bias", True),
        has_convolution_biases=config.get("convolution_bias", True),
        input_scale=hidden_size**0.5 if config.get("scale_input", True) else 1.0,
    )
    return FastConformer(weights, sizes, projection)
