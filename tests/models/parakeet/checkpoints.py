"""Tiny Parakeet checkpoints with random weights, made with transformers, the oracle."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.oracles import redraw

PIECES = ["<unk>", "<pad>", *"▁abcdefghijklmnopqrstuvwxyz.", "▁t", "▁a", "▁s", "<blank>"]
BLANK = len(PIECES) - 1
DURATIONS = [0, 1, 2, 3, 4]
ENCODER = {
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 96,
    "subsampling_conv_channels": 8,
}
LIKE_V3 = {"num_mel_bins": 128, "attention_bias": False, "convolution_bias": False, "scale_input": False}
TRANSDUCER = {"vocab_size": len(PIECES), "decoder_hidden_size": 32, "blank_token_id": BLANK, "pad_token_id": 1}


def random_oracle(kind):
    if kind == "ctc":
        config = transformers.ParakeetCTCConfig(encoder_config=ENCODER, vocab_size=len(PIECES), pad_token_id=BLANK)
        oracle = redraw(transformers.ParakeetForCTC(config), seed=0)
        oracle.ctc_head.bias.data[BLANK] += 2
        return oracle
    if kind == "tdt":
        config = transformers.ParakeetTDTConfig(encoder_config=ENCODER | LIKE_V3, durations=DURATIONS, **TRANSDUCER)
        oracle = redraw(transformers.ParakeetForTDT(config), seed=0)
        oracle.generation_config.suppress_tokens = [len(PIECES) + index for index in range(len(DURATIONS))]
    else:
        config = transformers.ParakeetRNNTConfig(encoder_config=ENCODER, max_symbols_per_step=3, **TRANSDUCER)
        oracle = redraw(transformers.ParakeetForRNNT(config), seed=0)
    oracle.generation_config.decoder_start_token_id, oracle.generation_config.eos_token_id = BLANK, None
    oracle.joint.head.weight.data[BLANK] = oracle.joint.head.weight.data[BLANK].abs() / 2  # so that there are blanks
    return oracle


def save(oracle, folder):
    oracle.save_pretrained(folder)
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(PIECES)}, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@torch.no_grad()
def oracle_tokens(oracle, samples):
    """Each token with the encoder row at which it was emitted."""
    extractor = transformers.ParakeetFeatureExtractor(feature_size=oracle.config.encoder_config.num_mel_bins)
    inputs = extractor(samples, sampling_rate=16_000, return_tensors="pt")
    if isinstance(oracle, transformers.ParakeetForCTC):
        labels = oracle.generate(**inputs)[0].tolist()
        return [(each, row) for row, each in enumerate(labels) if each != BLANK and labels[row - 1 : row] != [each]]
    output = oracle.generate(**inputs, max_new_tokens=10**4)  # its own limit is one short of the most there can be
    rows = output.durations[0].cumsum(0) - output.durations[0]
    emitted = zip(output.sequences[0].tolist(), rows.tolist(), strict=True)
    return [(token, row) for token, row in emitted if token != oracle.config.blank_token_id]
