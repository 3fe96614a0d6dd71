"""The layers of a pre-norm decoder that reads the audio through cross-attention."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from asr.kernels.reference import Norm
from asr.kernels.step import PagedAttention
from asr.layers.transformer import CrossAttention, SelfAttention
from asr.layers.weights import Linear, Weights


class AttentionNames(NamedTuple):
    """What a checkpoint calls the parts of one attention layer."""

    norm: str
    query: str
    key: str
    value: str
    out: str
    unbiased: Sequence[str] = ()


def self_attention(weights: Weights, names: AttentionNames, width: int, heads: int) -> SelfAttention:
    fused = weights.linear(names.query, names.key, names.value, inputs=width, outputs=width, unbiased=names.unbiased)
    return SelfAttention(
        weights.norm(names.norm, width),
        fused.feeding_attention(),
        weights.linear(names.out, inputs=width, outputs=width),
        heads,
    )


def cross_attention(weights: Weights, names: AttentionNames, width: int, heads: int) -> CrossAttention:
    return CrossAttention(
        weights.norm(names.norm, width),
        weights.linear(names.query, inputs=width, outputs=width).feeding_attention(),
        weights.linear(
            names.key, names.value, inputs=width, outputs=width, unbiased=names.unbiased
        ).feeding_attention(),
        weights.linear(names.out, inputs=width, outputs=width),
        heads,
    )


class DecoderLayer(NamedTuple):
    to_tokens: SelfAttention
    to_audio: CrossAttention
    feed_forward: Callable[[Tensor], Tensor]


class DecoderStack:
    """All of a `Decoder`'s methods but `embed_input_ids`."""

    layers: Sequence[DecoderLayer]
    final_norm: Norm
    head: Linear

    def forward(self, embeddings: Tensor, positions: Tensor, attention: PagedAttention) -> Tensor:
        hidden = embeddings
        for index, layer in enumerate(self.layers):
            hidden = layer.to_tokens(hidden, index, attention)
            hidden = layer.feed_forward(layer.to_audio(hidden, index, attention))
        return hidden

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head(hidden, self.final_norm)

    def project_audio(self, layer: int, audio_rows: Tensor) -> tuple[Tensor, ...]:
        return self.layers[layer].to_audio.project_audio(audio_rows)
