"""Fun-ASR's encoder: stacked filter banks, SAN-M blocks, and an adaptor to the language model."""

import torch
from torch import Tensor

from asr.contract.network import Layerwise, run_to_end
from asr.features.kaldi import HOP_SAMPLES, SAMPLE_RATE, FilterBank, frame_count
from asr.layers.conformer import NormedLinear
from asr.layers.padding import Padding
from asr.layers.sanm import SanmBlock
from asr.layers.transformer import SelfAttention
from asr.layers.weights import Weights
from asr.models.batch_encoder import BatchingEncoder
from asr.models.funasr.layout import AdaptorLayout, FunAsrLayout, StackLayout

ROW_FRAMES = 6
ROW_SECONDS = ROW_FRAMES * HOP_SAMPLES / SAMPLE_RATE
MAX_SECONDS = 30
ENCODER_EPSILON = 1e-5
ADAPTOR_EPSILON = 1e-12  # as in funasr, whatever a transformers config says


def _block(weights: Weights, layout: StackLayout, name: str, inputs: int, epsilon: float) -> SanmBlock:
    names, hidden_size, intermediate_size, taps = (
        layout.names,
        layout.hidden_size,
        layout.intermediate_size,
        layout.memory_taps,
    )
    projections = [f"{name}.{part}" for part in names.query_key_value]
    return SanmBlock(
        attention=SelfAttention(
            weights.norm(f"{name}.{names.attention_norm}", inputs, epsilon),
            weights.linear(*projections, inputs=inputs, outputs=3 * hidden_size // len(projections)),
            weights.linear(f"{name}.{names.out}", inputs=hidden_size, outputs=hidden_size),
            layout.heads,
        ),
        memory_taps=weights.tensor(f"{name}.{names.memory}.weight", hidden_size, 1, taps) if taps else None,
        up=NormedLinear(
            weights.norm(f"{name}.{names.feed_forward_norm}", hidden_size, epsilon),
            weights.linear(f"{name}.{names.up}", inputs=hidden_size, outputs=intermediate_size),
        ),
        down=weights.linear(f"{name}.{names.down}", inputs=intermediate_size, outputs=hidden_size),
    )


class _Stack:
    def __init__(self, weights: Weights, layout: StackLayout, inputs: int, epsilon: float) -> None:
        self.heads, self.head_dim = layout.heads, layout.hidden_size // layout.heads
        self.blocks = [
            _block(weights, layout, name, layout.hidden_size if index else inputs, epsilon)
            for index, name in enumerate(layout.blocks)
        ]

    def __call__(self, rows: Tensor, padding: Padding) -> Layerwise:
        attend = padding.attention(self.heads, self.head_dim)
        for block in self.blocks:
            yield
            rows = block(rows, padding, attend)
        return rows


class Adaptor:
    """From SAN-M rows to those of a head: the language model, or CTC."""

    def __init__(self, weights: Weights, layout: AdaptorLayout, inputs: int) -> None:
        self.hidden_size = layout.stack.hidden_size
        self.up = weights.linear(layout.up, inputs=inputs, outputs=layout.intermediate_size)
        self.down = weights.linear(layout.down, inputs=layout.intermediate_size, outputs=self.hidden_size)
        self.stack = _Stack(weights, layout.stack, self.hidden_size, ADAPTOR_EPSILON)

    def __call__(self, rows: Tensor, padding: Padding) -> Tensor:
        return run_to_end(self.stack(self.down(self.up(rows).relu_()), padding))


def _sinusoids(rows: int, hidden_size: int) -> Tensor:
    """Return the position encodings. They count from 1, and all the sines come before all the cosines."""
    angles = torch.arange(1, rows + 1)[:, None] * torch.logspace(0, -4, hidden_size // 2)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class FunAsrEncoder(BatchingEncoder):
    """A row of output is the adaptor's. Where there is a CTC head to read it later, the SAN-M row follows."""

    max_samples = MAX_SECONDS * SAMPLE_RATE

    def __init__(self, layout: FunAsrLayout) -> None:
        weights, device = layout.weights, layout.weights.kernels.device
        self.kernels = weights.kernels
        self.filter_bank = FilterBank(layout.bins, "hamming", device=device)
        self.frame_offsets = torch.arange(layout.stacked_frames, device=device) - (layout.stacked_frames - 1) // 2
        hidden_size = layout.bins * layout.stacked_frames
        self.positions = _sinusoids(self.rows(self.max_samples, False), hidden_size).to(device)
        self.stages = []
        for stack, norm in layout.stages:
            self.stages.append(
                (_Stack(weights, stack, hidden_size, ENCODER_EPSILON), weights.norm(norm, stack.hidden_size))
            )
            hidden_size = stack.hidden_size
        self.sanm_size = hidden_size
        self.adaptor = Adaptor(weights, layout.adaptor, hidden_size)
        self.hidden_size = self.adaptor.hidden_size + (hidden_size if layout.ctc else 0)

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
