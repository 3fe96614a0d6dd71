"""Parakeet's heads: a transducer, or CTC."""

from typing import Any

import torch
from torch import Tensor

from asr.contract.network import Transducer
from asr.layers.checkpoint import require
from asr.layers.weights import Weights
from asr.models.ctc import CtcTransducer
from asr.models.fast_conformer.encoder import ROW_SAMPLES, SAMPLE_RATE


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
        parts = states.chunk(2 * len(self.gates), dim=1)  # each [sequences, size]
        for gates, earlier_hidden, cell in zip(self.gates, parts[::2], parts[1::2], strict=True):
            hidden, cell = gates.kernels.step_lstm(gates(torch.cat([hidden, earlier_hidden], dim=1)), cell)
            next_states += [hidden, cell]
        return self.projector(hidden), torch.cat(next_states, dim=1)

    def joint(self, audio_rows: Tensor, predictions: Tensor) -> Tensor:
        return self.head((audio_rows + predictions).relu_())


def build_ctc_head(weights: Weights, config: dict[str, Any]) -> CtcTransducer:
    vocab_size, hidden_size = config["vocab_size"], config["encoder_config"]["hidden_size"]
    head = weights.convolution("ctc_head", inputs=hidden_size, outputs=vocab_size, taps=1)
    return CtcTransducer(vocab_size, config["pad_token_id"], ROW_SAMPLES / SAMPLE_RATE, head)
