"""Small wav2vec2 checkpoints with random weights, saved by transformers."""

import json
import string

import torch
from transformers import Wav2Vec2Config, Wav2Vec2CTCTokenizer, Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

PUBLISHED = "facebook/wav2vec2-base-960h"
LETTERS = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]
# The two layouts that are published: that of wav2vec2-base, and that of the large and XLS-R models.
LAYOUTS = {
    "base": {"feat_extract_norm": "group", "do_stable_layer_norm": False, "conv_bias": False},
    "large": {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True},
}


def save_random(folder, layout="base", letters=LETTERS):
    """Return the oracle, once it is saved in the folder."""
    torch.manual_seed(0)
    config = Wav2Vec2Config(
        vocab_size=len(letters),
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=2,
        conv_dim=(16, 16, 32, 16, 16, 16, 32),
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=4,
        initializer_range=0.1,
        **LAYOUTS[layout],
    )
    oracle = Wav2Vec2ForCTC(config).eval()
    for name, parameter in oracle.named_parameters():
        if "norm" in name or name.endswith("bias"):  # these start as ones and zeros, which would hide a mix-up
            parameter.data += 0.1 * torch.randn_like(parameter)
    oracle.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({letter: index for index, letter in enumerate(letters)}))
    Wav2Vec2CTCTokenizer(folder / "vocab.json").save_pretrained(folder)
    Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return oracle
