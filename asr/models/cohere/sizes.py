"""The model's sizes, from either form of its config.json."""

from typing import Any, NamedTuple

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint


class Sizes(NamedTuple):
    """The defaults are the published model's, as in transformers, which may leave them out when it saves."""

    mel_bins: int = 128
    subsampling_channels: int = 256
    encoder_layers: int = 48
    encoder_hidden_size: int = 1280
    encoder_heads: int = 8
    encoder_intermediate_size: int = 5120
    conv_kernel_size: int = 9
    decoder_layers: int = 8
    decoder_hidden_size: int = 1024
    decoder_heads: int = 8
    decoder_intermediate_size: int = 4096
    max_positions: int = 1024
    vocab_size: int = 16384


# Where each size stands: as published, and as transformers saves it.
_PATHS = {
    "mel_bins": ("encoder.feat_in", "encoder_config.num_mel_bins"),
    "subsampling_channels": ("encoder.subsampling_conv_channels", "encoder_config.subsampling_conv_channels"),
    "encoder_layers": ("encoder.n_layers", "encoder_config.num_hidden_layers"),
    "encoder_hidden_size": ("encoder.d_model", "encoder_config.hidden_size"),
    "encoder_heads": ("encoder.n_heads", "encoder_config.num_attention_heads"),
    "encoder_intermediate_size": ("encoder_config.intermediate_size",),  # published as a multiple of the hidden size
    "conv_kernel_size": ("encoder.conv_kernel_size", "encoder_config.conv_kernel_size"),
    "decoder_layers": ("transf_decoder.config_dict.num_layers", "num_hidden_layers"),
    "decoder_hidden_size": ("transf_decoder.config_dict.hidden_size", "hidden_size"),
    "decoder_heads": ("transf_decoder.config_dict.num_attention_heads", "num_attention_heads"),
    "decoder_intermediate_size": ("transf_decoder.config_dict.inner_size", "intermediate_size"),
    "max_positions": ("transf_decoder.config_dict.max_sequence_length", "max_position_embeddings"),
    "vocab_size": ("head.num_classes", "vocab_size"),
}

# Settings that change the arithmetic but no tensor's shape, so that another value would go unnoticed.
_ONLY_VALUES = {
    "transf_decoder.config_dict.hidden_act": "relu",
    "hidden_act": "relu",
    "encoder_config.hidden_act": "silu",
    "encoder.xscaling": False,
    "encoder_config.scale_input": False,
}


def _look_up(config: Any, *paths: str) -> Any:
    """Return the value at the first of these dotted paths that has one."""
    for path in paths:
        value = config
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def read_sizes(checkpoint: Checkpoint) -> Sizes:
    config = checkpoint.settings("config.json")
    for path, only in _ONLY_VALUES.items():
        if (value := _look_up(config, path)) not in (None, only):
            raise ModelError(f"the configuration in {checkpoint.folder} has {path} {value!r}; only {only!r} can run")
    sizes = Sizes(**{size: value for size, paths in _PATHS.items() if (value := _look_up(config, *paths))})
    expansion = _look_up(config, "encoder.ff_expansion_factor")
    return sizes._replace(encoder_intermediate_size=expansion * sizes.encoder_hidden_size) if expansion else sizes
