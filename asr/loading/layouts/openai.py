"""OpenAI's own checkpoints: one .pt file, with `dims` and `model_state_dict`."""

import re
from pathlib import Path

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint

PATTERN = "*.pt"

_SETTINGS = {
    "vocab_size": "n_vocab",
    "num_mel_bins": "n_mels",
    "d_model": "n_audio_state",
    "max_source_positions": "n_audio_ctx",
    "encoder_attention_heads": "n_audio_head",
    "encoder_layers": "n_audio_layer",
    "max_target_positions": "n_text_ctx",
    "decoder_attention_heads": "n_text_head",
    "decoder_layers": "n_text_layer",
}
# The parts of a tensor's name, between the dots.
_NAMES = {
    "blocks": "layers",
    "attn": "self_attn",
    "attn_ln": "self_attn_layer_norm",
    "cross_attn": "encoder_attn",
    "cross_attn_ln": "encoder_attn_layer_norm",
    "query": "q_proj",
    "key": "k_proj",
    "value": "v_proj",
    "out": "out_proj",
    "mlp.0": "fc1",
    "mlp.2": "fc2",
    "mlp_ln": "final_layer_norm",
    "ln": "layer_norm",
    "ln_post": "layer_norm",
    "token_embedding": "embed_tokens",
    "positional_embedding": "embed_positions.weight",
}
_FEED_FORWARD_WIDTHS = 4


def read(path: Path) -> Checkpoint:
    stored = Checkpoint(path.parent)
    dims = stored.unpickle(path.name).get("dims")
    if not (isinstance(dims, dict) and all(isinstance(dims.get(name), int) for name in _SETTINGS.values())):
        advice = "for any other model, give the folder that holds its configuration"
        raise ModelError(f"{path} is not a checkpoint of OpenAI's Whisper, since it has no dims; {advice}")
    inner_width = _FEED_FORWARD_WIDTHS * dims["n_audio_state"]
    config = {"model_type": "whisper", "encoder_ffn_dim": inner_width, "decoder_ffn_dim": inner_width}
    config |= {setting: dims[name] for setting, name in _SETTINGS.items()}
    readers = {_renamed(name): reader for name, reader in stored.readers_of(path).items()}
    return Checkpoint(path.parent, readers, {"config.json": config})


def _renamed(name: str) -> str:
    return "model." + re.sub(r"mlp\.\d|\w+", lambda part: _NAMES.get(part[0], part[0]), name)
