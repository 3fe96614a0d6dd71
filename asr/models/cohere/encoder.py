"""Cohere's front end and its Conformer encoder."""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.network import Encoder
from asr.features.mel import mel_filters, mel_power
from asr.layers.conformer import Block, Convolution, HalfFeedForward, NormedLinear, RelativeAttention, run_blocks
from asr.layers.weights import Weights
from asr.models.cohere.sizes import Sizes

SAMPLE_RATE = 16_000
FFT_SAMPLES = 512
FRAME_SAMPLES = 400
HOP_SAMPLES = 160
ROW_FRAMES = 8
MIN_SAMPLES = 2 * HOP_SAMPLES  # one frame has no variance to be normalised by
WINDOW_SECONDS = 35
DITHER = 1e-5
PRE_EMPHASIS = 0.97
EPSILON = 1e-5


def _attention(weights: Weights, layer: str, width: int, heads: int) -> RelativeAttention:
    name, norm = f"{layer}.self_attn", weights.norm(f"{layer}.norm_self_att", width)
    query, key, value, distance, out = (
        weights.linear(f"{name}.linear_{part}", inputs=width, outputs=width, unbiased=[f"{name}.linear_pos"])
        for part in ("q", "k", "v", "pos", "out")
    )
    biases = (weights.tensor(f"{name}.pos_bias_{letter}", heads, width // heads) for letter in "uv")
    return RelativeAttention(
        NormedLinear(norm, query), NormedLinear(norm, key), NormedLinear(norm, value), distance, out, *biases
    )


def _convolution(weights: Weights, layer: str, width: int, taps: int) -> Convolution:
    name = f"{layer}.conv"
    gated = weights.convolution(f"{name}.pointwise_conv1", inputs=width, outputs=2 * width, taps=1)
    # With its running statistics, the batch norm is a scale and a shift, which the depthwise convolution takes over.
    gain, shift, mean, variance = (
        weights.tensor(f"{name}.batch_norm.{part}", width) for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain * (variance + EPSILON).rsqrt()
    return Convolution(
        gated=NormedLinear(weights.norm(f"{layer}.norm_conv", width), gated),
        taps=weights.tensor(f"{name}.depthwise_conv.weight", width, 1, taps) * scale[:, None, None],
        bias=(weights.tensor(f"{name}.depthwise_conv.bias", width) - mean) * scale + shift,
        norm=None,
        out=weights.convolution(f"{name}.pointwise_conv2", inputs=width, outputs=width, taps=1),
    )


def _block(weights: Weights, layer: str, sizes: Sizes) -> Block:
    width = sizes.encoder_width

    def feed_forward(name: str) -> HalfFeedForward:
        up, down = f"{layer}.{name}.linear1", f"{layer}.{name}.linear2"
        return HalfFeedForward(weights, f"{layer}.norm_{name}", up, down, width, sizes.encoder_inner_width)

    return Block(
        feed_forward("feed_forward1"),
        _attention(weights, layer, width, sizes.encoder_heads),
        _convolution(weights, layer, width, sizes.convolution_taps),
        feed_forward("feed_forward2"),
        weights.norm(f"{layer}.norm_out", width),
    )


class Subsampling:
    """Halves both frames and bins three times: by a full convolution, and then twice by a separable one."""

    def __init__(self, weights: Weights, sizes: Sizes) -> None:
        channels = sizes.subsampling_channels

        def read(index: int, inputs: int, side: int) -> tuple[Tensor, Tensor]:
            name = f"encoder.pre_encode.conv.{index}"
            weight = weights.tensor(f"{name}.weight", channels, inputs, side, side)
            return weight.to(memory_format=torch.channels_last), weights.tensor(f"{name}.bias", channels)

        self.full = read(0, 1, 3)
        self.separable = [(read(index, 1, 3), read(index + 1, channels, 1)) for index in (2, 5)]
        inputs = channels * -(-sizes.mel_bins // ROW_FRAMES)
        self.to_rows = weights.linear("encoder.pre_encode.out", inputs=inputs, outputs=sizes.encoder_width)

    def __call__(self, features: Tensor) -> Tensor:
        """[frames, bins] -> [rows, width]."""
        maps = F.conv2d(features[None, None], *self.full, stride=2, padding=1).relu_()  # [1, channels, frames, bins]
        for depthwise, pointwise in self.separable:
            maps = F.conv2d(F.conv2d(maps, *depthwise, stride=2, padding=1, groups=maps.shape[1]), *pointwise).relu_()
        return self.to_rows(maps[0].transpose(0, 1).flatten(1).contiguous())


class CohereEncoder(Encoder):
    """Its output is already projected to the decoder's width."""

    max_samples = WINDOW_SECONDS * SAMPLE_RATE

    def __init__(self, weights: Weights, sizes: Sizes) -> None:
        self.width = sizes.decoder_width
        margin = (FFT_SAMPLES - FRAME_SAMPLES) // 2
        self.upload = weights.kernels.upload
        self.window = self.upload(F.pad(torch.hann_window(FRAME_SAMPLES, periodic=False), (margin, margin)))
        self.filters = self.upload(mel_filters(sizes.mel_bins, FFT_SAMPLES, SAMPLE_RATE))
        self.subsampling = Subsampling(weights, sizes)
        self.blocks = [_block(weights, f"encoder.layers.{index}", sizes) for index in range(sizes.encoder_layers)]
        self.projection = weights.linear("encoder_decoder_proj", inputs=sizes.encoder_width, outputs=self.width)

    def rows(self, samples: int, approximate: bool) -> int:
        return -(-(max(samples, MIN_SAMPLES) // HOP_SAMPLES) // ROW_FRAMES)

    def features(self, samples: Tensor) -> Tensor:
        """[frames, bins], each bin normalised over the clip."""
        samples = F.pad(samples, (0, max(0, MIN_SAMPLES - len(samples))))
        # Seeded by the length, as the makers do, so that a clip always gives the same features.
        noise = torch.randn(len(samples), generator=torch.Generator().manual_seed(len(samples)))
        samples = samples + DITHER * self.upload(noise)
        emphasised = samples - PRE_EMPHASIS * F.pad(samples[:-1], (1, 0))
        power = mel_power(emphasised, self.window, HOP_SAMPLES, self.filters, edges="constant")[:-1]
        features = (power + 2**-24).log()
        return (features - features.mean(0)) / (features.std(0) + EPSILON)

    def encode(self, samples: Tensor, approximate: bool) -> Tensor:
        return self.projection(run_blocks(self.blocks, self.subsampling(self.features(samples))))
