"""FireRed's encoder, with the adapter that makes its rows into a language model's."""

import torch.nn.functional as F
from torch import Tensor

from asr.contract.network import Encoder
from asr.features.kaldi import FRAME_SAMPLES, HOP_SAMPLES
from asr.models.firered.encoder import ROW_FRAMES, FireRedEncoder
from asr.models.firered_llm.layouts import Layout

MAX_SECONDS = 30


class AdaptedEncoder(Encoder):
    def __init__(self, layout: Layout, width: int) -> None:
        weights = layout.weights
        self.conformer = FireRedEncoder(weights, layout.encoder_sizes, layout.normalisation, MAX_SECONDS)
        self.width, self.max_samples, self.joined_rows = width, self.conformer.max_samples, layout.joined_rows
        # A shorter clip would leave the prompt without a row, so it is padded to this.
        self.min_samples = FRAME_SAMPLES + (self.joined_rows - 1) * ROW_FRAMES * HOP_SAMPLES
        joined_width = self.joined_rows * self.conformer.width
        self.first = weights.linear("encoder_projector.linear1", inputs=joined_width, outputs=width)
        self.second = weights.linear("encoder_projector.linear2", inputs=width, outputs=width)

    def rows(self, samples: int, approximate: bool) -> int:
        return self.conformer.rows(max(samples, self.min_samples), approximate) // self.joined_rows

    def encode(self, samples: Tensor, approximate: bool) -> Tensor:
        count = self.rows(len(samples), approximate)
        hidden = self.conformer.encode(F.pad(samples, (0, max(0, self.min_samples - len(samples)))), approximate)
        joined = hidden[: count * self.joined_rows].reshape(count, -1)  # rows that are left over are dropped
        return self.second(self.first(joined).relu_())
