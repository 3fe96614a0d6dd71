"""Qwen3-ASR's encoder. Its convolutions see one chunk of 1 s at a time, and its attention one section of 8 s."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.network import Encoder, Layerwise
from asr.features.mel import mel_filters, mel_power
from asr.kernels.convolution import convolve
from asr.layers.checkpoint import require
from asr.layers.decoder import AttentionNames, load_self_attention
from asr.layers.padding import Padding
from asr.layers.transformer import FeedForward, SelfAttention
from asr.layers.weights import Weights
from asr.models.batch_encoder import encode_by_length

SAMPLE_RATE = 16_000
FFT_SAMPLES = 400
HOP_SAMPLES = 160
MIN_SAMPLES = SAMPLE_RATE // 2  # the makers pad a shorter clip with silence
CHUNK_FRAMES = 100
ROW_FRAMES = 8
CHUNK_ROWS = -(-CHUNK_FRAMES // ROW_FRAMES)
FEATURE_RANGE = 2.0  # features reach this far below their maximum: 80 dB


class EncoderNames(NamedTuple):
    tower: str
    projector_up: str
    projector_down: str


def _rows_of(frames: int) -> int:
    chunks, rest = divmod(frames, CHUNK_FRAMES)
    return chunks * CHUNK_ROWS - (-rest // ROW_FRAMES)


def _layer(weights: Weights, name: str, config: dict[str, Any]) -> tuple[SelfAttention, FeedForward]:
    size, inner_size = config["d_model"], config["encoder_ffn_dim"]
    parts = (f"{name}.self_attn{part}" for part in ("_layer_norm", ".q_proj", ".k_proj", ".v_proj", ".out_proj"))
    attention = load_self_attention(weights, AttentionNames(*parts), size, config["encoder_attention_heads"])
    up = weights.linear(f"{name}.fc1", inputs=size, outputs=inner_size)
    down = weights.linear(f"{name}.fc2", inputs=inner_size, outputs=size)
    return attention, FeedForward(weights.norm(f"{name}.final_layer_norm", size), up, down)


class Qwen3AsrEncoder(Encoder):
    max_samples = 30 * SAMPLE_RATE  # what an aligner hears at once. The model itself takes far more

    def __init__(self, weights: Weights, config: dict[str, Any], names: EncoderNames) -> None:
        require(config, activation_function="gelu", n_window=CHUNK_FRAMES // 2)
        self.kernels, upload = weights.kernels, weights.kernels.upload
        size, bins, channels = config["d_model"], config["num_mel_bins"], config["downsample_hidden_size"]
        self.hidden_size, self.heads = config["output_dim"], config["encoder_attention_heads"]
        self.section_frames = config["n_window_infer"] // CHUNK_FRAMES * CHUNK_FRAMES
        self.hann_window = upload(torch.hann_window(FFT_SAMPLES))
        self.filters = upload(mel_filters(bins, FFT_SAMPLES, SAMPLE_RATE))
        self.convolutions = [
            (weights.tensor(f"{name}.weight", channels, inputs, 3, 3), weights.tensor(f"{name}.bias", channels))
            for index, inputs in enumerate((1, channels, channels), start=1)
            for name in [f"{names.tower}.conv2d{index}"]
        ]
        to_rows, inputs = f"{names.tower}.conv_out", channels * -(-bins // ROW_FRAMES)
        self.to_rows = weights.linear(to_rows, inputs=inputs, outputs=size, unbiased=[to_rows])
        angles = torch.arange(CHUNK_ROWS)[:, None] * torch.logspace(0, -4, size // 2)
        self.positions = upload(torch.cat([angles.sin(), angles.cos()], dim=1))  # they start again in each chunk
        self.layers = [
            _layer(weights, f"{names.tower}.layers.{index}", config) for index in range(config["encoder_layers"])
        ]
        self.final_norm = weights.norm(f"{names.tower}.ln_post", size)
        self.up = weights.linear(names.projector_up, inputs=size, outputs=size)
        self.down = weights.linear(names.projector_down, inputs=size, outputs=self.hidden_size)

    def rows(self, samples: int, sparse_padding: bool) -> int:
        return _rows_of(max(samples, MIN_SAMPLES) // HOP_SAMPLES)

    def features(self, samples: Tensor) -> Tensor:
        """[samples] -> [frames, bins]. They are Whisper's, of the clip alone."""
        samples = F.pad(samples, (0, max(0, MIN_SAMPLES - len(samples))))
        power = mel_power(samples, self.hann_window, HOP_SAMPLES, self.filters)[:-1]
        features = power.clamp(min=1e-10).log10() / 4 + 1
        return features.clamp(min=features.amax() - FEATURE_RANGE)

    def encode_layerwise(self, samples: Tensor, sparse_padding: bool) -> Layerwise:
        outputs = []
        for rows in map(self._embed, self._sections(samples)):
            outputs.append((yield from self._run_layers(rows, Padding(self.kernels, [len(rows)]))))
        return torch.cat(outputs)

    def encode_batch(self, clips: Sequence[tuple[Tensor, bool]]) -> list[Tensor]:
        by_clip = [self._sections(samples) for samples, _ in clips]
        inputs = [self._embed(section) for sections in by_clip for section in sections]
        outputs = iter(encode_by_length(self.kernels, inputs, lambda rows, padding, _: self._run_layers(rows, padding)))
        return [torch.cat([next(outputs) for _ in sections]) for sections in by_clip]

    def _sections(self, samples: Tensor) -> Sequence[Tensor]:
        """Return the features in parts that no layer looks across, so that each is encoded like a clip."""
        return self.features(samples).split(self.section_frames)

    def _embed(self, features: Tensor) -> Tensor:
        """[frames, bins] -> the first layer's input, [rows, size]."""
        chunks = F.pad(features, (0, 0, 0, -len(features) % CHUNK_FRAMES)).unflatten(0, (-1, CHUNK_FRAMES))
        maps = chunks.mT[:, None]  # [chunks, channels, bins, frames]
        for weight, bias in self.convolutions:
            maps = F.gelu(convolve(maps, weight, bias, stride=2, padding=(1, 1)))
        rows = self.to_rows(maps.permute(0, 3, 1, 2).flatten(2).flatten(0, 1).contiguous())
        return (rows.unflatten(0, (-1, CHUNK_ROWS)) + self.positions).flatten(0, 1)[: _rows_of(len(features))]

    def _run_layers(self, rows: Tensor, padding: Padding) -> Layerwise:
        attend = padding.attention(self.heads, rows.shape[1] // self.heads)
        for attention, feed_forward in self.layers:
            yield
            rows = feed_forward(attention.out(attend(*attention.project(rows)), residual=rows))
        return self.down(self.up(rows, self.final_norm, "gelu"))
