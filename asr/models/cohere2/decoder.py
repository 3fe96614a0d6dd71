"""Cohere 2's decoder."""

from typing import Any

from torch import Tensor

from asr.contract.network import Decoder
from asr.kernels.attention import PagedAttention
from asr.kernels.pages import KVShape
from asr.layers.rms_blocks import GatedFeedForward, RotaryAttention, load_projections, load_rms_norm
from asr.layers.rotary import Rotary
from asr.layers.weights import Weights
from asr.models.cohere2.config import DECODER_DEFAULTS, StackSizes

MAX_POSITIONS = 1024  # as in the first version. More would only let a loop run on, and reserve pages for it
_STACK = "transf_decoder._decoder"


class _CrossAttention:
    """Has a norm on each query and key head, but neither shared heads nor rotation."""

    def __init__(self, weights: Weights, sizes: StackSizes, layer: str) -> None:
        prefix, hidden_size, size = f"{layer}.cross_attention.", sizes.hidden_size, sizes.heads * sizes.head_dim
        self.heads = sizes.heads
        self.norm = load_rms_norm(weights, sizes, f"{layer}.cross_norm")
        self.query = load_projections(weights, sizes, prefix, hidden_size, {"q_proj": size})
        self.key_value = load_projections(weights, sizes, prefix, hidden_size, {"k_proj": size, "v_proj": size})
        self.out = load_projections(weights, sizes, prefix, size, {"o_proj": hidden_size})
        self.query_norm = load_rms_norm(weights, sizes, f"{prefix}q_norm", per_head=True)
        self.key_norm = load_rms_norm(weights, sizes, f"{prefix}k_norm", per_head=True)

    def project(self, rows: Tensor) -> Tensor:
        return self.query_norm(self.query(self.norm(rows)).unflatten(1, (self.heads, -1)))

    def project_audio(self, audio_rows: Tensor) -> tuple[Tensor, ...]:
        keys, values = self.key_value(audio_rows).unflatten(1, (2, self.heads, -1)).unbind(1)
        return keys.copy_(self.key_norm(keys)), values  # the kernels need the two laid out alike


class Cohere2Decoder(Decoder):
    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        config = DECODER_DEFAULTS | config
        self.sizes = sizes = StackSizes.parse(config, biased=())
        self.vocab_size = config["vocab_size"]
        self.max_positions = min(config["max_position_embeddings"], MAX_POSITIONS)
        self.kv = KVShape(sizes.layers, sizes.kv_heads, sizes.head_dim)
        self.cross_kv = self.kv._replace(heads=sizes.heads)
        self.rotary = Rotary(sizes.head_dim, sizes.rotary_base, weights.kernels.device)
        self.tokens = weights.embedding(f"{_STACK}.embedding.token_embedding", self.vocab_size, sizes.hidden_size)
        self.layers = [
            (
                RotaryAttention(weights, sizes, f"{name}.self_norm", f"{name}.self_attention"),
                _CrossAttention(weights, sizes, name),
                GatedFeedForward(weights, sizes, f"{name}.ffn_norm", f"{name}.ffn"),
            )
            for name in (f"{_STACK}.layers.{index}" for index in range(sizes.layers))
        ]
        self.final_norm = load_rms_norm(weights, sizes, f"{_STACK}.final_norm")
        self.head = weights.tied_head("proj_out", self.tokens)

    def embed_input_ids(self, input_ids: Tensor, positions: Tensor, audio_rows: Tensor | None) -> Tensor:
        return self.tokens.index_select(0, input_ids).float()

    def forward(self, embeddings: Tensor, positions: Tensor, attention: PagedAttention) -> Tensor:
        hidden, rotation = embeddings, self.rotary.at(positions)
        for layer, (own, cross, feed_forward) in enumerate(self.layers):
            hidden = own.out(attention.self_attention(layer, *own.project(hidden, rotation)), residual=hidden)
            hidden = cross.out(attention.cross_attention(layer, cross.project(hidden)), residual=hidden)
            hidden = feed_forward(hidden)
        return hidden

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head(self.final_norm(hidden))

    def project_audio(self, layer: int, audio_rows: Tensor) -> tuple[Tensor, ...]:
        return self.layers[layer][1].project_audio(audio_rows)
