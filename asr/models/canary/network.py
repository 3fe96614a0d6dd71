"""Cohere's decoder, from the names and settings that transformers gives Canary's."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from asr.layers.checkpoint import Readers, require
from asr.layers.weights import Weights
from asr.models.cohere.network import CohereDecoder
from asr.models.cohere.sizes import Sizes

_NEMO_NAMES = {
    r"^decoder\.embed_tokens": "transf_decoder._embedding.token_embedding",
    r"^decoder\.embedding_layernorm": "transf_decoder._embedding.layer_norm",
    r"^decoder\.norm": "decoder.final_layer_norm",
    r"^decoder\.": "transf_decoder._decoder.",
    r"^proj_out": "log_softmax.mlp.layer0",
    r"input_layernorm": "layer_norm_1",
    r"post_attention_layernorm": "layer_norm_2",
    r"final_layernorm": "layer_norm_3",
    r"self_attn": "first_sub_layer",
    r"encoder_attn": "second_sub_layer",
    r"mlp\.fc1": "third_sub_layer.dense_in",
    r"mlp\.fc2": "third_sub_layer.dense_out",
    r"q_proj": "query_net",
    r"k_proj": "key_net",
    r"v_proj": "value_net",
    r"o_proj": "out_projection",
}


def build_decoder(weights: Weights, readers: Readers, config: dict[str, Any]) -> CohereDecoder:
    hidden_size, heads = config["hidden_size"], config["num_attention_heads"]
    require(config, hidden_act="relu", attention_bias=True, num_key_value_heads=heads, head_dim=hidden_size // heads)
    sizes = Sizes(
        decoder_layers=config["num_hidden_layers"],
        decoder_hidden_size=hidden_size,
        decoder_heads=heads,
        decoder_intermediate_size=config["intermediate_size"],
        max_positions=config["max_position_embeddings"],
        vocab_size=config["vocab_size"],
    )
    derived: dict[str, Callable[[], Tensor]] = {
        "transf_decoder._embedding.position_embedding.pos_enc": partial(_positions, sizes.max_positions, hidden_size),
        "log_softmax.mlp.layer0.weight": readers["decoder.embed_tokens.weight"],  # a tied head may not be saved
    }
    return CohereDecoder(weights.reading(derived | {_nemo_name(name): read for name, read in readers.items()}), sizes)


def _nemo_name(name: str) -> str:
    for pattern, replacement in _NEMO_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _positions(count: int, hidden_size: int) -> Tensor:
    """[count, hidden_size]: all the sines, and then all the cosines."""
    angles = torch.outer(torch.arange(count), 10_000 ** (-torch.arange(0, hidden_size, 2) / hidden_size))
    return torch.cat([angles.sin(), angles.cos()], dim=1) / hidden_size**0.5
