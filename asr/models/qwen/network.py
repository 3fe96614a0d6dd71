"""The Qwen decoder: grouped heads, rotary positions, RMSNorm and SwiGLU."""

import torch
from torch import Tensor

from asr.contract.network import AUDIO_ROW, Decoder
from asr.kernels.attention import PagedAttention
from asr.kernels.pages import KVShape
from asr.layers.packed import PackedAttention
from asr.layers.rms_blocks import GatedFeedForward, RotaryAttention, load_projections, load_rms_norm
from asr.layers.rotary import Rotary
from asr.layers.weights import Weights
from asr.models.qwen.config import QwenConfig

Attention = PagedAttention | PackedAttention


class QwenBody:
    """All but the output layer. In the checkpoint, the names of the layers start with `body`."""

    def __init__(self, weights: Weights, config: QwenConfig, body: str) -> None:
        self.config = config
        self.rotary = Rotary(config.head_dim, config.rotary_base, weights.kernels.device)
        name, kernels = f"{body}embed_tokens.weight", weights.kernels
        # On a CPU the output layer has its own copy of the table, so this one stays as small as it is stored.
        is_small = kernels.quantised or (not kernels.on_gpu and weights.is_bfloat16(name))
        table_dtype = torch.bfloat16 if is_small else kernels.dtype
        self.tokens = weights.tensor(name, config.vocab_size, config.hidden_size, dtype=table_dtype)
        self.layers = [
            (
                RotaryAttention(weights, config, f"{name}.input_layernorm", f"{name}.self_attn"),
                GatedFeedForward(weights, config, f"{name}.post_attention_layernorm", f"{name}.mlp"),
            )
            for name in (f"{body}layers.{index}" for index in range(config.layers))
        ]
        self.final_norm = load_rms_norm(weights, config, f"{body}norm")

    def embed(self, input_ids: Tensor) -> Tensor:
        return self.tokens.index_select(0, input_ids).float()

    def forward(self, embeddings: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        hidden, rotation = embeddings, self.rotary.at(positions)
        for layer, (self_attention, feed_forward) in enumerate(self.layers):
            attended = attention.self_attention(layer, *self_attention.project(hidden, rotation))
            hidden = feed_forward(self_attention.out(attended, residual=hidden))
        return hidden


class QwenDecoder(QwenBody, Decoder):
    """In the checkpoint, the name of the output layer starts with `head`."""

    float16_safe = False  # trained in bfloat16, and some activations leave float16's range

    def __init__(self, weights: Weights, config: QwenConfig, *, body: str, head: str, max_positions: int) -> None:
        super().__init__(weights, config, body)
        self.vocab_size, self.max_positions = config.vocab_size, max_positions
        self.kv = KVShape(config.layers, config.kv_heads, config.head_dim)
        if config.tied:
            self.head = weights.tied_head(f"{head}lm_head", self.tokens)
        else:
            self.head = load_projections(weights, config, head, config.hidden_size, {"lm_head": config.vocab_size})

    def embed_input_ids(self, input_ids: Tensor, positions: Tensor, audio_rows: Tensor | None) -> Tensor:
        embeddings = self.embed(input_ids.clamp(min=0))
        if audio_rows is not None:
            # An encoder may keep more columns, for its own use, after those that are meant for the prompt.
            embeddings.masked_scatter_((input_ids == AUDIO_ROW)[:, None], audio_rows[:, : self.config.hidden_size])
        return embeddings

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head(self.final_norm(hidden))
