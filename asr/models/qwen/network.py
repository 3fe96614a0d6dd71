"""The Qwen decoder: grouped heads, rotary positions, RMSNorm and SwiGLU."""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.network import AUDIO_ROW, Decoder
from asr.kernels.attention import PagedAttention
from asr.kernels.pages import KVShape
from asr.layers.packed import PackedAttention
from asr.layers.rotary import Rotary, Rotation
from asr.layers.weights import Linear, Weights
from asr.models.qwen.config import QwenConfig

Attention = PagedAttention | PackedAttention


def _rms_norm(rows: Tensor, gain: Tensor, epsilon: float) -> Tensor:
    scales = rows.square().mean(-1, keepdim=True).add_(epsilon).rsqrt_()
    return (rows * scales).mul_(gain)


def _fused(weights: Weights, config: QwenConfig, prefix: str, inputs: int, **outputs: int) -> Linear:
    """Return the named projections side by side, each with its own number of outputs."""
    unbiased = [prefix + name for name in outputs if name not in config.biased]
    names = (prefix + name for name in outputs)
    return weights.linear(*names, inputs=inputs, outputs=list(outputs.values()), unbiased=unbiased)


class _Attention:
    def __init__(self, weights: Weights, config: QwenConfig, layer: str) -> None:
        self.config = config
        prefix = f"{layer}.self_attn."
        query_size, key_size = config.heads * config.head_dim, config.kv_heads * config.head_dim
        self.gain = weights.tensor(f"{layer}.input_layernorm.weight", config.hidden_size)
        self.query_key_value = _fused(
            weights, config, prefix, config.hidden_size, q_proj=query_size, k_proj=key_size, v_proj=key_size
        )
        self.out = _fused(weights, config, prefix, query_size, o_proj=config.hidden_size)
        self.head_gains = None  # [query heads + key heads, head_dim]
        if config.head_norms:
            query_gain, key_gain = (weights.tensor(f"{prefix}{part}_norm.weight", config.head_dim) for part in "qk")
            self.head_gains = torch.stack([query_gain] * config.heads + [key_gain] * config.kv_heads)

    def __call__(self, rows: Tensor, rotation: Rotation, layer: int, attention: Attention) -> Tensor:
        config = self.config
        heads = self.query_key_value(_rms_norm(rows, self.gain, config.epsilon)).unflatten(1, (-1, config.head_dim))
        # Queries and keys are treated alike, so they go through together, and back to their place beside the values.
        queries_keys = heads[:, : -config.kv_heads]
        normed = queries_keys if self.head_gains is None else _rms_norm(queries_keys, self.head_gains, config.epsilon)
        queries_keys.copy_(rotation(normed))
        queries, keys, values = heads.split([config.heads, config.kv_heads, config.kv_heads], dim=1)
        return self.out(attention.self_attention(layer, queries, keys, values), residual=rows)


class _FeedForward:
    def __init__(self, weights: Weights, config: QwenConfig, layer: str) -> None:
        self.epsilon = config.epsilon
        prefix, intermediate_size = f"{layer}.mlp.", config.intermediate_size
        self.gain = weights.tensor(f"{layer}.post_attention_layernorm.weight", config.hidden_size)
        self.gate_up = _fused(
            weights, config, prefix, config.hidden_size, gate_proj=intermediate_size, up_proj=intermediate_size
        )
        self.down = _fused(weights, config, prefix, intermediate_size, down_proj=config.hidden_size)

    def __call__(self, rows: Tensor) -> Tensor:
        gate, up = self.gate_up(_rms_norm(rows, self.gain, self.epsilon)).chunk(2, dim=1)
        return self.down(F.silu(gate).mul_(up), residual=rows)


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
            (_Attention(weights, config, name), _FeedForward(weights, config, name))
            for name in (f"{body}layers.{index}" for index in range(config.layers))
        ]
        self.final_gain = weights.tensor(f"{body}norm.weight", config.hidden_size)

    def embed(self, input_ids: Tensor) -> Tensor:
        return self.tokens.index_select(0, input_ids).float()

    def forward(self, embeddings: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        hidden, rotation = embeddings, self.rotary.at(positions)
        for layer, (self_attention, feed_forward) in enumerate(self.layers):
            hidden = feed_forward(self_attention(hidden, rotation, layer, attention))
        return hidden

    def final_norm(self, hidden: Tensor) -> Tensor:
        return _rms_norm(hidden, self.final_gain, self.config.epsilon)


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
            self.head = _fused(weights, config, head, config.hidden_size, lm_head=config.vocab_size)

    def embed_input_ids(self, input_ids: Tensor, positions: Tensor, audio_rows: Tensor | None) -> Tensor:
        embeddings = self.embed(input_ids.clamp(min=0))
        if audio_rows is not None:
            # An encoder may keep more columns, for its own use, after those that are meant for the prompt.
            embeddings.masked_scatter_((input_ids == AUDIO_ROW)[:, None], audio_rows[:, : self.config.hidden_size])
        return embeddings

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head(self.final_norm(hidden))
