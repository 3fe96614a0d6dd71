"""Cohere 2's encoder, whose output is projected to the decoder's hidden size."""

from typing import Any

import torch
from torch import Tensor

from asr.contract.network import Layerwise
from asr.layers.checkpoint import require
from asr.layers.padding import Attend, Padding
from asr.layers.rms_blocks import GatedFeedForward, RotaryAttention, load_projections, load_rms_norm
from asr.layers.rotary import Rotary, Rotation
from asr.layers.weights import Weights
from asr.models.cohere2.config import ENCODER_DEFAULTS, StackSizes
from asr.models.fast_conformer.encoder import EncoderSizes, SubsamplingEncoder, load_convolution

_ATTENTION_PARTS = ("linear_q", "linear_k", "linear_v", "linear_out")
_BIASED = ("linear_out", "gate_proj", "up_proj", "down_proj")


class _Block:
    def __init__(self, weights: Weights, name: str, sizes: StackSizes, conformer: EncoderSizes) -> None:
        self.before, self.after = (
            GatedFeedForward(weights, sizes, f"{name}.norm_{part}", f"{name}.{part}", scale=0.5)
            for part in ("feed_forward1", "feed_forward2")
        )
        self.attention = RotaryAttention(weights, sizes, f"{name}.norm_self_att", f"{name}.self_attn", _ATTENTION_PARTS)
        self.convolution = load_convolution(
            weights, name, conformer, load_rms_norm(weights, sizes, f"{name}.norm_conv")
        )

    def __call__(self, rows: Tensor, padding: Padding, rotation: Rotation, attend: Attend) -> Tensor:
        rows = self.before(rows)
        rows = self.attention.out(attend(*self.attention.project(rows, rotation)), residual=rows)
        return self.after(self.convolution(rows, padding))


class Cohere2Encoder(SubsamplingEncoder):
    def __init__(self, weights: Weights, config: dict[str, Any], hidden_size: int, dither: float) -> None:
        config = ENCODER_DEFAULTS | config
        require(config, subsampler_hidden_act="silu", subsampling_factor=8, subsampling_conv_stride=2)
        self.sizes = sizes = StackSizes.parse(config, _BIASED)
        conformer = EncoderSizes(
            mel_bins=config["num_mel_bins"],
            subsampling_channels=config["subsampling_conv_channels"],
            layers=sizes.layers,
            hidden_size=sizes.hidden_size,
            heads=sizes.heads,
            intermediate_size=sizes.intermediate_size,
            conv_kernel_size=config["conv_kernel_size"],
            window_seconds=35,
            has_convolution_biases=config.get("convolution_bias", True),
            dither=dither,
            subsampling_activation="silu",
        )
        super().__init__(weights, conformer)
        self.rotary = Rotary(sizes.head_dim, sizes.rotary_base, self.kernels.device)
        self.blocks = [_Block(weights, f"encoder.layers.{index}", sizes, conformer) for index in range(sizes.layers)]
        self.final_norm = load_rms_norm(weights, sizes, "encoder.final_norm")
        self.hidden_size, bridge = hidden_size, {"encoder_bridge": hidden_size}
        self.projection = load_projections(weights, sizes, "transf_decoder._decoder.", sizes.hidden_size, bridge)

    def run_layers(self, rows: Tensor, padding: Padding) -> Layerwise:
        rotation = self.rotary.at(torch.arange(padding.rows, device=rows.device).repeat(padding.clips))
        attend = padding.attention(self.sizes.heads, self.sizes.head_dim)
        for block in self.blocks:
            yield
            rows = block(rows, padding, rotation, attend)
        return self.projection(self.final_norm(rows))
