"""Parakeet's heads, and its encoder from the names and settings that transformers gives it."""

import re
from typing import Any

import torch
from torch import Tensor

from asr.contract.network import Transducer
from asr.layers.checkpoint import require
from asr.layers.weights import Weights
from asr.models.ctc import CtcTransducer
from asr.models.fast_conformer.encoder import ROW_SAMPLES, SAMPLE_RATE, EncoderSizes, FastConformer

WINDOW_SECONDS = 30  # the model takes minutes, but in longer windows it skips whole sentences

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


class LstmTransducer(Transducer):
    """An LSTM predictor and a joint network. With durations it is a TDT, and without them an RNN-T."""

    row_seconds = ROW_SAMPLES / SAMPLE_RATE

    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        require(config, hidden_act="relu")
        size, layers = config["decoder_hidden_size"], config["num_decoder_layers"]
        self.vocab_size, self.blank = config["vocab_size"], config["blank_token_id"]
        predicted_durations = config.get("durations") or ()
        self.durations = predicted_durations or (0,)
        self.max_tokens_per_row = config.get("max_symbols_per_step", 10)
        self.state_size = 2 * layers * size
        self.embedding = weights.embedding("decoder.embedding", self.vocab_size, size)
        self.gates = [weights.lstm_gates("decoder.lstm", layer, size) for layer in range(layers)]
        self.projector = weights.linear("decoder.decoder_projector", inputs=size, outputs=size)
        self.head = weights.linear("joint.head", inputs=size, outputs=self.vocab_size + len(predicted_durations))

    def embed_input_ids(self, input_ids: Tensor) -> Tensor:
        return self.embedding[input_ids].float()

    def predict(self, embeddings: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        hidden, next_states = embeddings, []
        for gates, state in zip(self.gates, states.chunk(len(self.gates), dim=1), strict=True):
            earlier_hidden, cell = state.chunk(2, dim=1)  # each [sequences, size]
            admit, forget, candidate, emit = gates(torch.cat([hidden, earlier_hidden], dim=1)).chunk(4, dim=1)
            cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            hidden = emit.sigmoid() * cell.tanh()
            next_states += [hidden, cell]
        return self.projector(hidden), torch.cat(next_states, dim=1)

    def joint(self, audio_rows: Tensor, predictions: Tensor) -> Tensor:
        return self.head((audio_rows + predictions).relu_())


def build_ctc_head(weights: Weights, config: dict[str, Any]) -> CtcTransducer:
    vocab_size, hidden_size = config["vocab_size"], config["encoder_config"]["hidden_size"]
    head = weights.convolution("ctc_head", inputs=hidden_size, outputs=vocab_size, taps=1)
    return CtcTransducer(vocab_size, config["pad_token_id"], ROW_SAMPLES / SAMPLE_RATE, head)
