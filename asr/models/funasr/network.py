"""Fun-ASR's encoder: stacked filter banks, SAN-M blocks, and an adaptor to the language model.

Tensors have funasr's names, and sizes come from its config.yaml.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asr.contract.network import Layerwise, run_to_end
from asr.features.kaldi import HOP_SAMPLES, SAMPLE_RATE, FilterBank, frame_count
from asr.layers.checkpoint import require
from asr.layers.conformer import NormedLinear
from asr.layers.padding import Padding
from asr.layers.sanm import SanmBlock
from asr.layers.transformer import SelfAttention
from asr.layers.weights import Weights
from asr.models.batch_encoder import BatchingEncoder

ROW_FRAMES = 6
ROW_SECONDS = ROW_FRAMES * HOP_SAMPLES / SAMPLE_RATE
MAX_SECONDS = 30
ENCODER_EPSILON = 1e-5
ADAPTOR_EPSILON = 1e-12  # as in funasr, whatever a transformers config says


class _Sizes(NamedTuple):
    hidden: int
    intermediate: int
    heads: int
    memory_taps: int = 0


def encoder_blocks(first_blocks: int, second_blocks: int) -> list[str]:
    """Return the names of the blocks of the encoder's two stages, in order."""
    first = ["encoders0.0", *(f"encoders.{index}" for index in range(first_blocks - 1))]
    second = [f"tp_encoders.{index}" for index in range(second_blocks)]
    return [f"audio_encoder.{name}" for name in first + second]


def _block(weights: Weights, name: str, inputs: int, sizes: _Sizes, epsilon: float) -> SanmBlock:
    hidden_size, intermediate_size, heads, taps = sizes
    fused = f"{name}.self_attn.linear_q_k_v"
    is_fused = f"{fused}.weight" in weights.checkpoint
    projections = [fused] if is_fused else [f"{name}.self_attn.linear_{part}" for part in "qkv"]
    return SanmBlock(
        attention=SelfAttention(
            weights.norm(f"{name}.norm1", inputs, epsilon),
            weights.linear(*projections, inputs=inputs, outputs=3 * hidden_size // len(projections)),
            weights.linear(f"{name}.self_attn.linear_out", inputs=hidden_size, outputs=hidden_size),
            heads,
        ),
        memory_taps=weights.depthwise_taps(f"{name}.self_attn.fsmn_block", hidden_size, taps) if taps else None,
        up=NormedLinear(
            weights.norm(f"{name}.norm2", hidden_size, epsilon),
            weights.linear(f"{name}.feed_forward.w_1", inputs=hidden_size, outputs=intermediate_size),
        ),
        down=weights.linear(f"{name}.feed_forward.w_2", inputs=intermediate_size, outputs=hidden_size),
    )


class _Stack:
    def __init__(self, weights: Weights, names: Sequence[str], inputs: int, sizes: _Sizes, epsilon: float) -> None:
        self.heads, self.head_dim = sizes.heads, sizes.hidden // sizes.heads
        self.blocks = [
            _block(weights, name, sizes.hidden if index else inputs, sizes, epsilon) for index, name in enumerate(names)
        ]

    def __call__(self, rows: Tensor, padding: Padding) -> Layerwise:
        attend = padding.attention(self.heads, self.head_dim)
        for block in self.blocks:
            yield
            rows = block(rows, padding, attend)
        return rows


class Adaptor:
    """From SAN-M rows to those of a head: the language model, or CTC."""

    def __init__(self, weights: Weights, name: str, config: dict[str, Any], inputs: int, hidden_size: int) -> None:
        require(config, downsample_rate=1)
        self.hidden_size, inner_size = hidden_size, config.get("ffn_dim", 2048)
        self.up = weights.linear(f"{name}.linear1", inputs=inputs, outputs=inner_size)
        self.down = weights.linear(f"{name}.linear2", inputs=inner_size, outputs=hidden_size)
        sizes = _Sizes(hidden_size, config.get("intermediate_size", hidden_size // 4), config.get("attention_heads", 8))
        blocks = [f"{name}.blocks.{index}" for index in range(config.get("n_layer", 2))]
        self.stack = _Stack(weights, blocks, hidden_size, sizes, ADAPTOR_EPSILON)

    def __call__(self, rows: Tensor, padding: Padding) -> Tensor:
        return run_to_end(self.stack(self.down(self.up(rows).relu_()), padding))


def _sinusoids(rows: int, hidden_size: int) -> Tensor:
    """Return the position encodings. They count from 1, and all the sines come before all the cosines."""
    angles = torch.arange(1, rows + 1)[:, None] * torch.logspace(0, -4, hidden_size // 2)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class FunAsrEncoder(BatchingEncoder):
    """A row of output is the adaptor's. Where there is a CTC head to read it later, the SAN-M row follows."""

    max_samples = MAX_SECONDS * SAMPLE_RATE

    def __init__(self, weights: Weights, config: dict[str, Any], prompt_size: int, has_ctc: bool) -> None:
        front_end, encoder, device = config["frontend_conf"], config["audio_encoder_conf"], weights.kernels.device
        require(config, audio_encoder="SenseVoiceEncoderSmall", audio_adaptor="Transformer")
        require(front_end, fs=SAMPLE_RATE, window="hamming", frame_length=25, frame_shift=10, lfr_n=ROW_FRAMES)
        require(front_end, cmvn_file=None, snip_edges=True, upsacle_samples=True)
        require(encoder, sanm_shfit=0)
        bins, stacked_frames = front_end["n_mels"], front_end["lfr_m"]
        self.kernels = weights.kernels
        self.filter_bank = FilterBank(bins, "hamming", device=device)
        self.frame_offsets = torch.arange(stacked_frames, device=device) - (stacked_frames - 1) // 2
        self.positions = _sinusoids(self.rows(self.max_samples, False), bins * stacked_frames).to(device)

        sizes = _Sizes(
            encoder["output_size"], encoder["linear_units"], encoder["attention_heads"], encoder["kernel_size"]
        )
        self.sanm_size, first_blocks = sizes.hidden, encoder["num_blocks"]
        blocks = encoder_blocks(first_blocks, encoder["tp_blocks"])
        self.stages, inputs = [], bins * stacked_frames
        for names, norm in ((blocks[:first_blocks], "after_norm"), (blocks[first_blocks:], "tp_norm")):
            if names or f"audio_encoder.{norm}.weight" in weights.checkpoint:  # transformers keeps no empty stage
                stack, inputs = _Stack(weights, names, inputs, sizes, ENCODER_EPSILON), sizes.hidden
                self.stages.append((stack, weights.norm(f"audio_encoder.{norm}", sizes.hidden)))
        self.adaptor = Adaptor(weights, "audio_adaptor", config["audio_adaptor_conf"], sizes.hidden, prompt_size)
        self.hidden_size = prompt_size + (sizes.hidden if has_ctc else 0)

    def rows(self, samples: int, sparse_padding: bool) -> int:
        return -(-frame_count(samples) // ROW_FRAMES)

    def features(self, samples: Tensor) -> Tensor:
        """[rows, stacked frames * bins]. Beyond its ends, the clip's first and last frames repeat."""
        frames = self.filter_bank(samples)
        centres = torch.arange(0, len(frames), ROW_FRAMES, device=frames.device)
        return frames[(centres[:, None] + self.frame_offsets).clamp(0, len(frames) - 1)].flatten(1)

    def embed(self, samples: Tensor) -> Layerwise:
        yield from ()
        features = self.features(samples)
        return features * self.sanm_size**0.5 + self.positions[: len(features)]

    def run_layers(self, rows: Tensor, padding: Padding) -> Layerwise:
        for stack, norm in self.stages:
            rows = norm((yield from stack(rows, padding)))
        adapted = self.adaptor(rows, padding)
        return adapted if self.hidden_size == self.adaptor.hidden_size else torch.cat([adapted, rows], dim=1)
