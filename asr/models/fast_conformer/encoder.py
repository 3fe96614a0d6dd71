"""The log-mel front end and the FastConformer encoder, under NeMo's names for the tensors."""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.network import Layerwise
from asr.features.mel import mel_filters, mel_power
from asr.kernels.reference import Filters, Norm
from asr.layers.conformer import (
    Block,
    Convolution,
    DistanceTable,
    HalfFeedForward,
    NormedLinear,
    RelativeAttention,
    run_blocks,
)
from asr.layers.padding import Padding
from asr.layers.rms_blocks import RmsNorm
from asr.layers.weights import Linear, Weights
from asr.models.batch_encoder import BatchingEncoder

SAMPLE_RATE = 16_000
FFT_SAMPLES = 512
FRAME_SAMPLES = 400
HOP_SAMPLES = 160
ROW_FRAMES = 8
ROW_SAMPLES = ROW_FRAMES * HOP_SAMPLES
MIN_SAMPLES = 2 * HOP_SAMPLES  # one frame has no variance to be normalised by
PRE_EMPHASIS = 0.97
EPSILON = 1e-5


class EncoderSizes(NamedTuple):
    mel_bins: int
    subsampling_channels: int
    layers: int
    hidden_size: int
    heads: int
    intermediate_size: int
    conv_kernel_size: int
    window_seconds: int
    has_linear_biases: bool = True
    has_convolution_biases: bool = True
    input_scale: float = 1.0
    dither: float = 0.0
    subsampling_activation: Literal["relu", "silu"] = "relu"


def _attention(weights: Weights, layer: str, sizes: EncoderSizes) -> RelativeAttention:
    name, hidden_size = f"{layer}.self_attn", sizes.hidden_size

    def linear(*parts: str) -> Linear:
        names = [f"{name}.linear_{part}" for part in parts]
        unbiased = () if sizes.has_linear_biases else names
        return weights.linear(*names, inputs=hidden_size, outputs=hidden_size, unbiased=unbiased)

    max_rows = -(-sizes.window_seconds * SAMPLE_RATE // ROW_SAMPLES)
    return RelativeAttention(
        [NormedLinear(weights.norm(f"{layer}.norm_self_att", hidden_size), linear("q", "k", "v"))],
        DistanceTable(weights, f"{name}.linear_pos", hidden_size, max_rows),
        linear("out"),
        *(weights.tensor(f"{name}.pos_bias_{letter}", sizes.heads, hidden_size // sizes.heads) for letter in "uv"),
    )


def load_convolution(weights: Weights, layer: str, sizes: EncoderSizes, norm: Norm | RmsNorm) -> Convolution:
    name, hidden_size, biased = f"{layer}.conv", sizes.hidden_size, sizes.has_convolution_biases

    def pointwise(index: int, outputs: int) -> Linear:
        return weights.convolution(
            f"{name}.pointwise_conv{index}", inputs=hidden_size, outputs=outputs, taps=1, biased=biased
        )

    # With its running statistics, the batch norm is a scale and a shift, which the depthwise convolution takes over.
    gain, shift, mean, variance = (
        weights.tensor(f"{name}.batch_norm.{part}", hidden_size)
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain * (variance + EPSILON).rsqrt()
    taps = weights.depthwise_taps(f"{name}.depthwise_conv", hidden_size, sizes.conv_kernel_size)
    bias = weights.tensor(f"{name}.depthwise_conv.bias", hidden_size) if biased else 0
    return Convolution(
        gated=NormedLinear(norm, pointwise(1, 2 * hidden_size)),
        filters=Filters(taps * scale, (bias - mean) * scale + shift),
        norm=None,
        out=pointwise(2, hidden_size),
    )


def _block(weights: Weights, layer: str, sizes: EncoderSizes) -> Block:
    def feed_forward(name: str) -> HalfFeedForward:
        names = f"{layer}.norm_{name}", f"{layer}.{name}.linear1", f"{layer}.{name}.linear2"
        return HalfFeedForward(weights, *names, (sizes.hidden_size, sizes.intermediate_size), sizes.has_linear_biases)

    return Block(
        feed_forward("feed_forward1"),
        _attention(weights, layer, sizes),
        load_convolution(weights, layer, sizes, weights.norm(f"{layer}.norm_conv", sizes.hidden_size)),
        feed_forward("feed_forward2"),
        weights.norm(f"{layer}.norm_out", sizes.hidden_size),
    )


class Subsampling:
    """Halves both frames and bins three times: by a full convolution, and then twice by a separable one."""

    def __init__(self, weights: Weights, sizes: EncoderSizes) -> None:
        channels = sizes.subsampling_channels

        def filters(name: str) -> Filters:
            return Filters(weights.depthwise_taps(name, channels, 3, 3), weights.tensor(f"{name}.bias", channels))

        self.kernels, self.activation = weights.kernels, sizes.subsampling_activation
        self.filters = [filters(f"encoder.pre_encode.conv.{index}") for index in (0, 2, 5)]
        self.pointwise = [
            weights.convolution(f"encoder.pre_encode.conv.{index}", inputs=channels, outputs=channels, taps=1, axes=2)
            for index in (3, 6)
        ]
        inputs = channels * -(-sizes.mel_bins // ROW_FRAMES)
        self.to_rows = weights.linear(
            "encoder.pre_encode.out", inputs=inputs, outputs=sizes.hidden_size, scale=sizes.input_scale
        )

    def __call__(self, features: Tensor) -> Tensor:
        """[frames, bins] -> [rows, hidden_size]."""
        first, second, third = self.filters
        maps = self._mixed(self.kernels.halve(features[:, :, None], first, self.activation, second), self.pointwise[0])
        maps = self._mixed(self.kernels.halve(maps, third), self.pointwise[1])
        return self.to_rows(maps.mT.flatten(1).contiguous())

    def _mixed(self, maps: Tensor, pointwise: Linear) -> Tensor:
        """[frames, bins, channels] -> the same."""
        return pointwise(maps.flatten(0, 1).contiguous(), activation=self.activation).view(maps.shape).float()


class SubsamplingEncoder(BatchingEncoder):
    """All that comes before the blocks."""

    def __init__(self, weights: Weights, sizes: EncoderSizes) -> None:
        self.max_samples = sizes.window_seconds * SAMPLE_RATE
        self.dither = sizes.dither
        margin = (FFT_SAMPLES - FRAME_SAMPLES) // 2
        self.kernels, self.upload = weights.kernels, weights.kernels.upload
        self.window = self.upload(F.pad(torch.hann_window(FRAME_SAMPLES, periodic=False), (margin, margin)))
        self.filters = self.upload(mel_filters(sizes.mel_bins, FFT_SAMPLES, SAMPLE_RATE))
        self.subsampling = Subsampling(weights, sizes)

    def rows(self, samples: int, sparse_padding: bool) -> int:
        return -(-(max(samples, MIN_SAMPLES) // HOP_SAMPLES) // ROW_FRAMES)

    def features(self, samples: Tensor) -> Tensor:
        """[frames, bins], each bin normalised over the clip."""
        samples = F.pad(samples, (0, max(0, MIN_SAMPLES - len(samples))))
        if self.dither:
            # Seeded by the length, as Cohere does, so that a clip always gives the same features.
            noise = torch.randn(len(samples), generator=torch.Generator().manual_seed(len(samples)))
            samples = samples + self.dither * self.upload(noise)
        emphasised = samples - PRE_EMPHASIS * F.pad(samples[:-1], (1, 0))
        power = mel_power(emphasised, self.window, HOP_SAMPLES, self.filters, edges="constant")[:-1]
        features = (power + 2**-24).log()
        return (features - features.mean(0)) / (features.std(0) + EPSILON)

    def embed(self, samples: Tensor) -> Layerwise:
        yield from ()
        return self.subsampling(self.features(samples))


class FastConformer(SubsamplingEncoder):
    """`projection` is the name and the size of a last layer, if the decoder reads rows of another size."""

    def __init__(self, weights: Weights, sizes: EncoderSizes, projection: tuple[str, int] | None) -> None:
        super().__init__(weights, sizes)
        self.blocks = [_block(weights, f"encoder.layers.{index}", sizes) for index in range(sizes.layers)]
        self.hidden_size, self.projection = sizes.hidden_size, None
        if projection:
            name, self.hidden_size = projection
            self.projection = weights.linear(name, inputs=sizes.hidden_size, outputs=self.hidden_size)

    def run_layers(self, rows: Tensor, padding: Padding) -> Layerwise:
        hidden = yield from run_blocks(self.blocks, rows, padding)
        return self.projection(hidden) if self.projection else hidden
