"""Whisper's encoder and decoder."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.network import Decoder, Encoder, Layerwise, run_to_end
from asr.features.mel import mel_filters, mel_power
from asr.kernels.pages import KVShape
from asr.layers.decoder import AttentionNames, DecoderLayer, DecoderStack, load_cross_attention, load_self_attention
from asr.layers.head import CentredHead
from asr.layers.transformer import EncoderAttention, FeedForward
from asr.layers.weights import Linear, Weights

SAMPLE_RATE = 16_000
FFT_SAMPLES = 400
HOP_SAMPLES = 160
ROW_SAMPLES = 2 * HOP_SAMPLES
FEATURE_RANGE = 2.0  # features reach this far below their maximum: 80 dB

MARGIN_ROWS = 25  # half a second of real padding between a clip and the stored silence
SILENCE_LEVEL = -0.75  # the feature value of the stored silence: where padding lies beside speech at a usual level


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
    """Whisper always reads 30 s. With cached silence, only a short clip's own rows are computed: they attend to each
    other and to the stored keys and values of the rest of a silent window.
    """

    def __init__(self, weights: Weights, config: dict[str, Any], cache_silence: bool) -> None:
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
        self.silent_layers: list[Tensor] = []  # keys and values
        if cache_silence:
            names = ["silence.output", *(f"silence.layers.{index}" for index in range(len(self.layers)))]
            self.silence, *self.silent_layers = weights.cached(names, self._encode_silence)

    def rows(self, samples: int, use_silence_cache: bool) -> int:
        if use_silence_cache and self.silent_layers:
            return min(-(-samples // ROW_SAMPLES) + MARGIN_ROWS, self.window_rows)
        return self.window_rows

    def features(self, samples: Tensor, frames: int) -> Tensor:
        """[..., samples] -> [..., frames, bins], for clips padded with zeros."""
        padded = F.pad(samples, (0, frames * HOP_SAMPLES - samples.shape[-1]))
        power = mel_power(padded, self.hann_window, HOP_SAMPLES, self.filters)[..., :frames, :]
        features = power.clamp(min=1e-10).log10() / 4 + 1
        return features.clamp(min=features.amax((-2, -1), keepdim=True) - FEATURE_RANGE)

    def encode_layerwise(self, samples: Tensor, use_silence_cache: bool) -> Layerwise:
        rows = self.rows(len(samples), use_silence_cache)
        paged = self._paged_attention(rows)

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            return paged(queries, keys, values, self.silent_layers[layer] if rows < self.window_rows else None)

        return (yield from self._run(self._features_for(samples, rows), rows, attend))

    def _features_for(self, samples: Tensor, rows: int) -> Tensor:
        if rows == self.window_rows:
            features = self.features(samples, 2 * rows)
            # transformers pads with silence, as --exact does. openai-whisper pads the features with zeros, and so hears
            # a lone word far better.
            return _zero_padded(features, samples) if self.silent_layers else features
        # The padding must match the stored silence. Shifting every feature alike is only a change of volume.
        loud = samples / samples.abs().amax(-1, keepdim=True).clamp(min=1e-6)
        features = self.features(loud, 2 * rows + 1)
        return features + (SILENCE_LEVEL - features[..., -1:, :1])

    def _run(self, features: Tensor, rows: int, attend: Callable[[int, Tensor, Tensor, Tensor], Tensor]) -> Layerwise:
        """[..., frames, bins] -> [..., rows, hidden_size]. `attend` gets a layer's number, queries, keys and values."""
        frames = _convolve(self.first_convolution, features, stride=1)
        embedded = _convolve(self.second_convolution, frames, stride=2)[..., :rows, :] + self.positions[:rows]
        hidden = embedded.flatten(0, -2)
        for index, (attention, feed_forward) in enumerate(self.layers):
            yield
            hidden = feed_forward(attention.out(attend(index, *attention.project(hidden)), residual=hidden))
        return self.final_norm(hidden).view(embedded.shape)

    def _paged_attention(self, rows: int) -> EncoderAttention:
        return EncoderAttention(self.kernels, self.heads, self.hidden_size // self.heads, rows, self.window_rows)

    def _silent_features(self) -> Tensor:
        return self.filters.new_full((2 * self.window_rows, self.filters.shape[1]), SILENCE_LEVEL)

    def _encode_silence(self) -> list[Tensor]:
        """Encode a silent window. Returns the output, and then each layer's pages."""
        paged, layers = self._paged_attention(self.window_rows), []

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            attended = paged(queries, keys, values)
            layers.append(paged.pages.clone())
            return attended

        return [run_to_end(self._run(self._silent_features(), self.window_rows, attend)), *layers]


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
