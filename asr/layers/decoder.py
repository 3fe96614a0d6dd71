"""The layers of a pre-norm decoder that reads the audio through cross-attention."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from asr.kernels.attention import PagedAttention
from asr.kernels.reference import DecoderLayers, DecoderLayerWeights, Norm, Projection
from asr.layers.transformer import CrossAttention, FeedForward, SelfAttention
from asr.layers.weights import Linear, Weights


class AttentionNames(NamedTuple):
    """What a checkpoint calls the parts of one attention layer."""

    norm: str
    query: str
    key: str
    value: str
    out: str
    unbiased: Sequence[str] = ()


def load_self_attention(weights: Weights, names: AttentionNames, hidden_size: int, heads: int) -> SelfAttention:
    fused = weights.linear(
        names.query, names.key, names.value, inputs=hidden_size, outputs=hidden_size, unbiased=names.unbiased
    )
    return SelfAttention(
        weights.norm(names.norm, hidden_size),
        fused.feeding_attention(),
        weights.linear(names.out, inputs=hidden_size, outputs=hidden_size),
        heads,
    )


def load_cross_attention(weights: Weights, names: AttentionNames, hidden_size: int, heads: int) -> CrossAttention:
    return CrossAttention(
        weights.norm(names.norm, hidden_size),
        weights.linear(names.query, inputs=hidden_size, outputs=hidden_size).feeding_attention(),
        weights.linear(
            names.key, names.value, inputs=hidden_size, outputs=hidden_size, unbiased=names.unbiased
        ).feeding_attention(),
        weights.linear(names.out, inputs=hidden_size, outputs=hidden_size),
        heads,
    )


class DecoderLayer(NamedTuple):
    self_attention: SelfAttention
    cross_attention: CrossAttention
    feed_forward: FeedForward

    def weights(self) -> DecoderLayerWeights:
        own, cross, feed_forward = self
        return DecoderLayerWeights(
            query_key_value=Projection(own.query_key_value.matrix, own.norm),
            self_out=Projection(own.out.matrix),
            cross_query=Projection(cross.query.matrix, cross.norm),
            cross_out=Projection(cross.out.matrix),
            up=Projection(feed_forward.up.matrix, feed_forward.norm, feed_forward.activation),
            down=Projection(feed_forward.down.matrix),
        )


class DecoderStack:
    """All of a `Decoder`'s methods but `embed_input_ids`."""

    layers: Sequence[DecoderLayer]
    final_norm: Norm
    head: Linear

    @cached_property
    def _run_layers(self) -> DecoderLayers:
        first = self.layers[0].self_attention
        return first.out.kernels.decoder_layers([layer.weights() for layer in self.layers], first.heads)

    def forward(self, embeddings: Tensor, positions: Tensor, attention: PagedAttention) -> Tensor:
        return self._run_layers(embeddings, attention)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head(hidden, self.final_norm)

    def project_audio(self, layer: int, audio_rows: Tensor) -> tuple[Tensor, ...]:
        return self.layers[layer].cross_attention.project_audio(audio_rows)
