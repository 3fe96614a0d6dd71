"""Whisper's encoder and decoder."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.network import Decoder, Encoder, Layerwise, run_to_end
from asr.features.mel import mel_filters, mel_power
from asr.kernels.pages import KVShape, Repeated
from asr.layers.decoder import AttentionNames, DecoderLayer, DecoderStack, load_cross_attention, load_self_attention
from asr.layers.head import CentredHead
from asr.layers.padding import Padding
from asr.layers.transformer import FeedForward
from asr.layers.weights import Linear, Weights
from asr.models.batch_encoder import encode_by_length
from asr.models.whisper.sparse_padding import ComputedRows, SparsePadding

SAMPLE_RATE = 16_000
FFT_SAMPLES = 400
HOP_SAMPLES = 160
ROW_SAMPLES = 2 * HOP_SAMPLES
FEATURE_RANGE = 2.0  # features reach this far below their maximum: 80 dB

USUAL_FLOOR = -0.75  # the features' least value, beside speech at a usual level


def _names(attention: str) -> AttentionNames:
    query, key, value, out = (f"{attention}.{part}_proj" for part in ("q", "k", "v", "out"))
    return AttentionNames(f"{attention}_layer_norm", query, key, value, out, unbiased=[key])


def _feed_forward(weights: Weights, layer: str, hidden_size: int, intermediate_size: int) -> FeedForward:
    return FeedForward(
        weights.norm(f"{layer}.final_layer_norm", hidden_size),
        weights.linear(f"{layer}.fc1", inputs=hidden_size, outputs=intermediate_size),
        weights.linear(f"{layer}.fc2", inputs=intermediate_size, outputs=hidden_size),
    )


def _convolve(convolution: Linear, frames: Tensor, stride: int) -> Tensor:
    """Three taps with zero padding, then GELU: [..., frames, inputs] -> [..., frames / stride, outputs]."""
    inputs = frames.shape[-1]
    neighbours = F.pad(frames, (0, 0, 1, 1)).flatten(-2).unfold(-1, 3 * inputs, stride * inputs)
    return convolution(neighbours.flatten(0, -2), activation="gelu").unflatten(0, neighbours.shape[:-1])


def _zero_padded(features: Tensor, samples: Tensor) -> Tensor:
    """Return [..., frames, bins] with zeros in the frames after each clip's last sample that is not zero."""
    lengths = ((samples != 0) * torch.arange(samples.shape[-1], device=samples.device)).amax(-1, keepdim=True)
    frame_starts = torch.arange(features.shape[-2], device=samples.device) * HOP_SAMPLES
    return features * (frame_starts <= lengths)[..., None]


class WhisperEncoder(Encoder):
    """Whisper always reads 30 s. With `sparse`, it computes only a part of the padding."""

    def __init__(self, weights: Weights, config: dict[str, Any], sparse: SparsePadding | None) -> None:
        self.kernels = weights.kernels
        self.hidden_size, self.heads = config["d_model"], config["encoder_attention_heads"]
        self.window_rows = config["max_source_positions"]
        self.max_samples = self.window_rows * ROW_SAMPLES
        bins, hidden_size = config["num_mel_bins"], self.hidden_size
        self.hann_window = self.kernels.upload(torch.hann_window(FFT_SAMPLES))
        self.filters = self.kernels.upload(mel_filters(bins, FFT_SAMPLES, SAMPLE_RATE))
        self.first_convolution = weights.convolution("model.encoder.conv1", inputs=bins, outputs=hidden_size, taps=3)
        self.second_convolution = weights.convolution(
            "model.encoder.conv2", inputs=hidden_size, outputs=hidden_size, taps=3
        )
        self.positions = weights.tensor("model.encoder.embed_positions.weight", self.window_rows, hidden_size)
        self.layers = [
            (
                load_self_attention(weights, _names(f"{name}.self_attn"), hidden_size, self.heads),
                _feed_forward(weights, name, hidden_size, config["encoder_ffn_dim"]),
            )
            for name in (f"model.encoder.layers.{index}" for index in range(config["encoder_layers"]))
        ]
        self.final_norm = weights.norm("model.encoder.layer_norm", hidden_size)
        self.sparse = sparse

    def rows(self, samples: int, sparse_padding: bool) -> int:
        return len(self._computed_rows(samples, sparse_padding).positions)

    def repeated_rows(self, samples: int, sparse_padding: bool) -> Repeated:
        return self._computed_rows(samples, sparse_padding).repeated

    def features(self, samples: Tensor, frames: int) -> Tensor:
        """[..., samples] -> [..., frames, bins], for clips padded with zeros."""
        padded = F.pad(samples, (0, frames * HOP_SAMPLES - samples.shape[-1]))
        power = mel_power(padded, self.hann_window, HOP_SAMPLES, self.filters)[..., :frames, :]
        features = power.clamp(min=1e-10).log10() / 4 + 1
        return features.clamp(min=features.amax((-2, -1), keepdim=True) - FEATURE_RANGE)

    def encode_layerwise(self, samples: Tensor, sparse_padding: bool) -> Layerwise:
        computed = self._computed_rows(len(samples), sparse_padding)
        rows = self._embed(samples, computed)
        layers = self.run_layers(rows, Padding(self.kernels, [len(rows)]), [computed.repeated])
        return run_to_end(layers) if self.kernels.on_gpu else (yield from layers)  # a GPU's pass is over too soon

    def encode_batch(self, clips: Sequence[tuple[Tensor, bool]]) -> list[Tensor]:
        computed = [self._computed_rows(len(samples), sparse_padding) for samples, sparse_padding in clips]
        inputs = [self._embed(samples, own) for (samples, _), own in zip(clips, computed, strict=True)]

        def run_layers(rows: Tensor, padding: Padding, batch: list[int]) -> Layerwise:
            return self.run_layers(rows, padding, [computed[index].repeated for index in batch])

        return encode_by_length(self.kernels, inputs, run_layers)

    def run_layers(self, hidden: Tensor, padding: Padding, repeated: Sequence[Repeated]) -> Layerwise:
        """[clips * rows, hidden_size] -> the same."""
        attend = padding.attention(self.heads, self.hidden_size // self.heads, repeated)
        for attention, feed_forward in self.layers:
            yield
            hidden = feed_forward(attention.out(attend(*attention.project(hidden)), residual=hidden))
        return self.final_norm(hidden)

    def _levelled_features(self, samples: Tensor, frames: int) -> Tensor:
        """Return the features as at a usual volume, so that a faint recording loses no detail to their floor."""
        features = self.features(samples / samples.abs().amax().clamp(min=1e-6), frames)
        return features + (USUAL_FLOOR - features.amin())

    def _computed_rows(self, samples: int, sparse_padding: bool) -> ComputedRows:
        if self.sparse and sparse_padding:
            return self.sparse.rows_after(-(-samples // ROW_SAMPLES))
        return ComputedRows.whole(self.window_rows)

    def _embed(self, samples: Tensor, computed: ComputedRows) -> Tensor:
        """[samples] -> the first layer's input, [rows, hidden_size]."""
        features = (self._levelled_features if self.sparse else self.features)(samples, 2 * computed.distinct)
        if self.sparse and computed.distinct == self.window_rows:
            # transformers pads with silence, as --exact does. openai-whisper pads the features with zeros, and so hears
            # a lone word far better.
            features = _zero_padded(features, samples)
        convolved = _convolve(self.second_convolution, _convolve(self.first_convolution, features, stride=1), stride=2)
        sources, positions = self.kernels.upload(computed.sources), self.kernels.upload(computed.positions)
        return convolved.index_select(0, sources) + self.positions.index_select(0, positions)


class WhisperDecoder(DecoderStack, Decoder):
    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        hidden_size, heads = config["d_model"], config["decoder_attention_heads"]
        self.vocab_size, self.max_positions = config["vocab_size"], config["max_target_positions"]
        self.kv = self.cross_kv = KVShape(config["decoder_layers"], heads, hidden_size // heads)
        self.tokens = weights.embedding("model.decoder.embed_tokens", self.vocab_size, hidden_size)
        self.positions = weights.tensor("model.decoder.embed_positions.weight", self.max_positions, hidden_size)
        self.layers = [
            DecoderLayer(
                load_self_attention(weights, _names(f"{name}.self_attn"), hidden_size, heads),
                load_cross_attention(weights, _names(f"{name}.encoder_attn"), hidden_size, heads),
                _feed_forward(weights, name, hidden_size, config["decoder_ffn_dim"]),
            )
            for name in (f"model.decoder.layers.{index}" for index in range(self.kv.layers))
        ]
        self.final_norm = weights.norm("model.decoder.layer_norm", hidden_size)
        tied = config.get("tie_word_embeddings", True)
        table = self.tokens if tied else weights.embedding("proj_out", self.vocab_size, hidden_size)
        self.centred_head = CentredHead(weights, table, self.final_norm) if weights.kernels.quantised else None
        if not self.centred_head:
            self.head = weights.tied_head("proj_out", table)

    def embed_input_ids(self, input_ids: Tensor, positions: Tensor, audio_rows: Tensor | None) -> Tensor:
        return self.tokens.index_select(0, input_ids) + self.positions.index_select(0, positions)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.centred_head(hidden) if self.centred_head else super().logits(hidden)
