"""FireRed's encoder, with the adapter that makes its rows into a language model's."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.network import Encoder, Layerwise
from asr.features.kaldi import FRAME_SAMPLES, HOP_SAMPLES
from asr.models.firered.encoder import ROW_FRAMES, FireRedEncoder
from asr.models.firered_llm.layouts import FireRedLlmLayout

MAX_SECONDS = 30


class AdaptedEncoder(Encoder):
    def __init__(self, layout: FireRedLlmLayout, hidden_size: int) -> None:
        weights = layout.weights
        self.conformer = FireRedEncoder(weights, layout.encoder_sizes, layout.normalisation, MAX_SECONDS)
        self.hidden_size, self.max_samples = hidden_size, self.conformer.max_samples
        self.joined_rows = layout.joined_rows
        # A shorter clip would leave the prompt without a row, so it is padded to this.
        self.min_samples = FRAME_SAMPLES + (self.joined_rows - 1) * ROW_FRAMES * HOP_SAMPLES
        joined_size = self.joined_rows * self.conformer.hidden_size
        self.first = weights.linear("encoder_projector.linear1", inputs=joined_size, outputs=hidden_size)
        self.second = weights.linear("encoder_projector.linear2", inputs=hidden_size, outputs=hidden_size)

    def rows(self, samples: int, sparse_padding: bool) -> int:
        return self.conformer.rows(max(samples, self.min_samples), sparse_padding) // self.joined_rows

    def encode_layerwise(self, samples: Tensor, sparse_padding: bool) -> Layerwise:
        hidden = yield from self.conformer.encode_layerwise(self._padded(samples), sparse_padding)
        return self._adapt([hidden])[0]

    def encode_batch(self, clips: Sequence[tuple[Tensor, bool]]) -> list[Tensor]:
        return self._adapt(self.conformer.encode_batch([(self._padded(samples), False) for samples, _ in clips]))

    def _padded(self, samples: Tensor) -> Tensor:
        return F.pad(samples, (0, max(0, self.min_samples - len(samples))))

    def _adapt(self, clips: list[Tensor]) -> list[Tensor]:
        """Join each clip's neighbouring rows, dropping any that are left over, and project them."""
        counts = [len(hidden) // self.joined_rows for hidden in clips]
        whole = torch.cat([hidden[: count * self.joined_rows] for hidden, count in zip(clips, counts, strict=True)])
        return [*self.second(self.first(whole.view(sum(counts), -1)).relu_()).split(counts)]
