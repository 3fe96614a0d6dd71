"""wav2vec2: convolutions over the waveform, a transformer, and a CTC head."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.network import Layerwise
from asr.kernels.convolution import convolve
from asr.kernels.reference import Norm
from asr.layers.checkpoint import require
from asr.layers.padding import Attend, Padding
from asr.layers.weights import Linear, Weights
from asr.models.batch_encoder import BatchingEncoder

SAMPLE_RATE = 16_000
WINDOW_SECONDS = 30
PIECE_ROWS = 100  # convolved at once. A whole window's first layer would take 200 MB
NORM_EPSILON = 1e-5  # of the convolutions' norms, which no setting changes


class _Convolution(NamedTuple):
    linear: Linear
    norm: Norm | None
    taps: int
    stride: int

    def __call__(self, frames: Tensor) -> Tensor:
        """[frames, inputs] -> [frames / stride, outputs], with no padding."""
        inputs = frames.shape[1]
        neighbours = frames.flatten().unfold(0, self.taps * inputs, self.stride * inputs)
        if self.norm:
            return F.gelu(self.norm(self.linear(neighbours)))
        return self.linear(neighbours, activation="gelu").float()


class FeatureEncoder:
    """Strided convolutions from samples to rows. The first stays in float32, since it reads the waveform itself."""

    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        channels, taps, strides = config["conv_dim"], config["conv_kernel"], config["conv_stride"]
        names = [f"wav2vec2.feature_extractor.conv_layers.{index}" for index in range(len(channels))]
        is_biased = config.get("conv_bias", False)
        self.norms_over_time = config.get("feat_extract_norm", "group") == "group"
        self.row_samples = math.prod(strides)
        self.field_samples = 1 + sum((taps[index] - 1) * math.prod(strides[:index]) for index in range(len(taps)))

        self.first_stride = strides[0]
        self.first_weight = weights.tensor(f"{names[0]}.conv.weight", channels[0], 1, taps[0])[:, 0]
        self.first_bias = weights.tensor(f"{names[0]}.conv.bias", channels[0]) if is_biased else None
        self.first_norm = weights.norm(f"{names[0]}.layer_norm", channels[0], NORM_EPSILON)
        self.later = [
            _Convolution(
                weights.convolution(f"{name}.conv", inputs=inputs, outputs=outputs, taps=tap_count, biased=is_biased),
                None if self.norms_over_time else weights.norm(f"{name}.layer_norm", outputs, NORM_EPSILON),
                tap_count,
                stride,
            )
            for name, inputs, outputs, tap_count, stride in zip(
                names[1:], channels, channels[1:], taps[1:], strides[1:], strict=False
            )
        ]

    def __call__(self, samples: Tensor) -> Layerwise:
        """[samples] -> [rows, channels]."""
        weight, bias = self._normed_over_time(samples) if self.norms_over_time else (self.first_weight, self.first_bias)
        step, overlap = PIECE_ROWS * self.row_samples, self.field_samples - self.row_samples
        pieces = []
        for first in range(0, len(samples) - self.field_samples + 1, step):
            frames = F.linear(self._patches(samples[first : first + step + overlap]), weight, bias)
            frames = F.gelu(frames if self.norms_over_time else self.first_norm(frames))
            for convolution in self.later:
                frames = convolution(frames)
            pieces.append(frames)
            yield
        return torch.cat(pieces)

    def _patches(self, samples: Tensor) -> Tensor:
        """Return what the first layer reads: [frames, taps]."""
        return samples.unfold(0, self.first_weight.shape[1], self.first_stride).contiguous()

    def _normed_over_time(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Return the first layer's weight and bias with its group norm folded in.

        The layer is linear, so each channel's mean and variance over the clip follow from those of its input.
        """
        patches, weight = self._patches(samples).double(), self.first_weight.double()
        variances = (weight @ patches.T.cov(correction=0) * weight).sum(1)
        scaled = weight * (self.first_norm.gain / (variances + NORM_EPSILON).sqrt())[:, None]
        return scaled.float(), self.first_norm.shift - (scaled @ patches.mean(0)).float()


class _Positions:
    """A wide grouped convolution, which stands in for position embeddings."""

    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        hidden_size, taps = config["hidden_size"], config["num_conv_pos_embeddings"]
        self.groups = config["num_conv_pos_embedding_groups"]
        name = "wav2vec2.encoder.pos_conv_embed.conv"
        direction = weights.tensor(f"{name}.weight_v", hidden_size, hidden_size // self.groups, taps)
        lengths = weights.tensor(f"{name}.weight_g", 1, 1, taps)
        self.weight = direction * (lengths / direction.norm(dim=(0, 1), keepdim=True))
        self.bias = weights.tensor(f"{name}.bias", hidden_size)

    def __call__(self, rows: Tensor, padding: Padding) -> Tensor:
        margin = self.weight.shape[2] // 2
        convolved = convolve(padding.zeroed(rows).mT, self.weight, self.bias, padding=(margin,), groups=self.groups)
        return rows + F.gelu(convolved.mT[:, : padding.rows]).flatten(0, 1)


class _Wav2Vec2Layer:
    def __init__(self, weights: Weights, config: dict[str, Any], name: str, epsilon: float) -> None:
        hidden_size, inner_size = config["hidden_size"], config["intermediate_size"]
        self.heads = config["num_attention_heads"]
        projections = (f"{name}.attention.{part}_proj" for part in "qkv")
        self.query_key_value = weights.linear(*projections, inputs=hidden_size, outputs=hidden_size)
        self.out = weights.linear(f"{name}.attention.out_proj", inputs=hidden_size, outputs=hidden_size)
        self.up = weights.linear(f"{name}.feed_forward.intermediate_dense", inputs=hidden_size, outputs=inner_size)
        self.down = weights.linear(f"{name}.feed_forward.output_dense", inputs=inner_size, outputs=hidden_size)
        self.attention_norm = weights.norm(f"{name}.layer_norm", hidden_size, epsilon)
        self.final_norm = weights.norm(f"{name}.final_layer_norm", hidden_size, epsilon)

    def pre_norm(self, rows: Tensor, attention: Attend) -> Tensor:
        rows = self._attend(rows, attention, self.attention_norm)
        return self.down(self.up(rows, self.final_norm, activation="gelu"), residual=rows)

    def post_norm(self, rows: Tensor, attention: Attend) -> Tensor:
        rows = self.attention_norm(self._attend(rows, attention, None))
        return self.final_norm(self.down(self.up(rows, activation="gelu"), residual=rows))

    def _attend(self, rows: Tensor, attention: Attend, norm: Norm | None) -> Tensor:
        queries, keys, values = self.query_key_value(rows, norm).view(len(rows), 3, self.heads, -1).unbind(1)
        return self.out(attention(queries, keys, values), residual=rows)


class Wav2Vec2Encoder(BatchingEncoder):
    """Its output is the head's log-probabilities, [rows, vocab_size]: all that is ever read, and small to keep."""

    max_samples = WINDOW_SECONDS * SAMPLE_RATE

    def __init__(self, weights: Weights, config: dict[str, Any], normalises: bool) -> None:
        require(config, hidden_act="gelu", feat_extract_activation="gelu", add_adapter=False, adapter_attn_dim=0)
        width, channels = config["hidden_size"], config["conv_dim"][-1]
        epsilon = config.get("layer_norm_eps", 1e-5)
        self.kernels = weights.kernels
        self.hidden_size, self.heads = config["vocab_size"], config["num_attention_heads"]
        self.normalises = normalises
        self.is_pre_norm = config.get("do_stable_layer_norm", False)
        self.features = FeatureEncoder(weights, config)
        self.feature_norm = weights.norm("wav2vec2.feature_projection.layer_norm", channels, epsilon)
        self.projection = weights.linear("wav2vec2.feature_projection.projection", inputs=channels, outputs=width)
        self.positions = _Positions(weights, config)
        self.norm = weights.norm("wav2vec2.encoder.layer_norm", width, epsilon)
        names = (f"wav2vec2.encoder.layers.{index}" for index in range(config["num_hidden_layers"]))
        self.layers = [_Wav2Vec2Layer(weights, config, name, epsilon) for name in names]
        self.head = weights.linear("lm_head", inputs=width, outputs=self.hidden_size)

    def rows(self, samples: int, sparse_padding: bool) -> int:
        return max(0, samples - self.features.field_samples) // self.features.row_samples + 1

    def embed(self, samples: Tensor) -> Layerwise:
        samples = F.pad(samples, (0, max(0, self.features.field_samples - len(samples))))
        if self.normalises:
            samples = F.layer_norm(samples, samples.shape, eps=1e-7)
        return (yield from self.features(samples))

    def run_layers(self, rows: Tensor, padding: Padding) -> Layerwise:
        rows = self.positions(self.projection(rows, self.feature_norm), padding).contiguous()
        rows = rows if self.is_pre_norm else self.norm(rows)
        attention = padding.attention(self.heads, rows.shape[1] // self.heads)
        for layer in self.layers:
            yield
            rows = layer.pre_norm(rows, attention) if self.is_pre_norm else layer.post_norm(rows, attention)
        return self.head(rows, self.norm if self.is_pre_norm else None).log_softmax(1)
