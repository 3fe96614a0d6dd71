"""Decoding with a CTC head."""

import torch
from torch import Tensor

from asr.contract.network import Transducer
from asr.layers.weights import Linear


class CtcTransducer(Transducer):
    """A CTC head is a transducer that remembers nothing, and always moves on by one row.

    Without a `head`, the encoder's rows are already the logits.
    """

    durations = (1,)
    state_size = 0
    merges_repeats = True

    def __init__(self, vocab_size: int, blank: int, row_seconds: float, head: Linear | None = None) -> None:
        self.vocab_size, self.blank, self.row_seconds = vocab_size, blank, row_seconds
        self.head = head

    def embed_input_ids(self, input_ids: Tensor) -> Tensor:
        return torch.empty(len(input_ids), 0, device=input_ids.device)

    def predict(self, embeddings: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        return embeddings, states

    def joint(self, audio_rows: Tensor, predictions: Tensor) -> Tensor:
        return self.head(audio_rows) if self.head else audio_rows
