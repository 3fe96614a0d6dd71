"""The Conformer encoder of every FireRed model."""

from collections.abc import Mapping
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from asr.contract.network import Layerwise
from asr.features.kaldi import HOP_SAMPLES, SAMPLE_RATE, FilterBank, Normalisation, frame_count
from asr.kernels.convolution import convolve
from asr.kernels.reference import Filters
from asr.layers.conformer import (
    Block,
    Convolution,
    HalfFeedForward,
    NormedLinear,
    ProjectedDistances,
    RelativeAttention,
    run_blocks,
)
from asr.layers.padding import Padding
from asr.layers.weights import Weights
from asr.models.batch_encoder import BatchingEncoder

ROW_FRAMES = 4
ROW_SECONDS = ROW_FRAMES * HOP_SAMPLES / SAMPLE_RATE
CONTEXT_FRAMES = 6  # how far beyond a row's first frame the two subsampling convolutions read
SUBSAMPLING_CHANNELS = 32


def _attention(weights: Weights, name: str, hidden_size: int, heads: int) -> RelativeAttention:
    query, key, value, distance, out = (
        weights.linear(layer, inputs=hidden_size, outputs=hidden_size, unbiased=[layer])
        for layer in (f"{name}.{part}" for part in ("w_qs", "w_ks", "w_vs", "linear_pos", "fc"))
    )
    return RelativeAttention(
        [
            NormedLinear(weights.norm(f"{name}.layer_norm_{letter}", hidden_size), linear)
            for letter, linear in zip("qkv", (query, key, value), strict=True)
        ],
        ProjectedDistances(distance, hidden_size),
        out,
        weights.tensor(f"{name}.pos_bias_u", heads, hidden_size // heads),
        weights.tensor(f"{name}.pos_bias_v", heads, hidden_size // heads),
    )


def _convolution(weights: Weights, name: str, hidden_size: int, taps: int) -> Convolution:
    channels = 2 * hidden_size
    gated = weights.convolution(
        f"{name}.pointwise_conv1", inputs=hidden_size, outputs=2 * channels, taps=1, biased=False
    )
    return Convolution(
        gated=NormedLinear(weights.norm(f"{name}.pre_layer_norm", hidden_size), gated),
        filters=Filters(weights.depthwise_taps(f"{name}.depthwise_conv", channels, taps), None),
        norm=weights.norm(f"{name}.batch_norm", channels),  # a layer norm, whatever its name
        out=weights.convolution(f"{name}.pointwise_conv2", inputs=channels, outputs=hidden_size, taps=1, biased=False),
    )


def _block(weights: Weights, name: str, hidden_size: int, heads: int, taps: int) -> Block:
    before, after = (
        HalfFeedForward(weights, f"{net}.0", f"{net}.1", f"{net}.4", (hidden_size, 4 * hidden_size))
        for net in (f"{name}.ffn1.net", f"{name}.ffn2.net")
    )
    attention = _attention(weights, f"{name}.mhsa", hidden_size, heads)
    convolution = _convolution(weights, f"{name}.conv", hidden_size, taps)
    return Block(before, attention, convolution, after, weights.norm(f"{name}.layer_norm", hidden_size))


class FireRedEncoder(BatchingEncoder):
    """`sizes` has the training script's arguments: idim, n_layers_enc, n_head, d_model and kernel_size."""

    def __init__(
        self, weights: Weights, sizes: Mapping[str, Any], normalisation: Normalisation, max_seconds: int
    ) -> None:
        self.hidden_size, self.max_samples = sizes["d_model"], max_seconds * SAMPLE_RATE
        self.kernels = weights.kernels
        self.filter_bank = FilterBank(sizes["idim"], "povey", device=weights.kernels.device)
        self.normalisation = Normalisation(*map(weights.kernels.upload, normalisation))
        name, channels = "encoder.input_preprocessor", SUBSAMPLING_CHANNELS
        self.subsampling = [
            (weights.tensor(f"{layer}.weight", channels, inputs, 3, 3), weights.tensor(f"{layer}.bias", channels))
            for layer, inputs in ((f"{name}.conv.0", 1), (f"{name}.conv.2", channels))
        ]
        self.to_rows = weights.linear(
            f"{name}.out", inputs=channels * ((sizes["idim"] - 3) // 4), outputs=self.hidden_size
        )
        self.blocks = [
            _block(weights, f"encoder.layer_stack.{index}", self.hidden_size, sizes["n_head"], sizes["kernel_size"])
            for index in range(sizes["n_layers_enc"])
        ]

    def rows(self, samples: int, sparse_padding: bool) -> int:
        return -(-frame_count(samples) // ROW_FRAMES)

    def features(self, samples: Tensor) -> Tensor:
        """[frames, bins]."""
        return self.normalisation(self.filter_bank(samples))

    def embed(self, samples: Tensor) -> Layerwise:
        yield from ()
        maps = F.pad(self.features(samples), (0, 0, 0, CONTEXT_FRAMES))[None, None]  # [1, channels, frames, bins]
        for weight, bias in self.subsampling:
            maps = convolve(maps, weight, bias, stride=2).relu_()
        return self.to_rows(maps[0].transpose(0, 1).flatten(1))

    def run_layers(self, rows: Tensor, padding: Padding) -> Layerwise:
        return run_blocks(self.blocks, rows, padding)
