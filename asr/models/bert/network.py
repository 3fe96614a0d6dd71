"""The BERT encoder: learnt positions, token types and post-norm layers."""

from typing import Any

from torch import Tensor

from asr.contract.pooling import PackedTexts
from asr.layers.checkpoint import require
from asr.layers.packed import PackedAttention
from asr.layers.weights import Weights


class _BertLayer:
    def __init__(self, weights: Weights, config: dict[str, Any], name: str, epsilon: float) -> None:
        hidden_size, intermediate_size = config["hidden_size"], config["intermediate_size"]
        self.heads = config["num_attention_heads"]
        projections = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
        self.query_key_value = weights.linear(*projections, inputs=hidden_size, outputs=hidden_size)
        self.out = weights.linear(f"{name}.attention.output.dense", inputs=hidden_size, outputs=hidden_size)
        self.attention_norm = weights.norm(f"{name}.attention.output.LayerNorm", hidden_size, epsilon)
        self.up = weights.linear(f"{name}.intermediate.dense", inputs=hidden_size, outputs=intermediate_size)
        self.down = weights.linear(f"{name}.output.dense", inputs=intermediate_size, outputs=hidden_size)
        self.final_norm = weights.norm(f"{name}.output.LayerNorm", hidden_size, epsilon)

    def __call__(self, rows: Tensor, attention: PackedAttention) -> Tensor:
        queries, keys, values = self.query_key_value(rows).view(len(rows), 3, self.heads, -1).unbind(1)
        rows = self.attention_norm(self.out(attention.bidirectional_attention(queries, keys, values), residual=rows))
        return self.final_norm(self.down(self.up(rows, activation="gelu"), residual=rows))


class BertEncoder:
    """An input's first token reads row `first_position` of the position table."""

    def __init__(self, weights: Weights, config: dict[str, Any], first_position: int) -> None:
        require(config, hidden_act="gelu", position_embedding_type="absolute", is_decoder=False)
        hidden_size, epsilon = config["hidden_size"], config.get("layer_norm_eps", 1e-12)
        self.tokens = weights.embedding("embeddings.word_embeddings", config["vocab_size"], hidden_size)
        self.types = weights.embedding(
            "embeddings.token_type_embeddings", config.get("type_vocab_size", 2), hidden_size
        )
        positions = weights.embedding("embeddings.position_embeddings", config["max_position_embeddings"], hidden_size)
        self.positions = positions[first_position:]
        self.first_norm = weights.norm("embeddings.LayerNorm", hidden_size, epsilon)
        names = (f"encoder.layer.{index}" for index in range(config["num_hidden_layers"]))
        self.layers = [_BertLayer(weights, config, name, epsilon) for name in names]

    def __call__(self, texts: PackedTexts) -> Tensor:
        """Hidden states [tokens, hidden_size]."""
        rows = self.tokens.index_select(0, texts.ids).float()
        rows += self.types.index_select(0, texts.type_ids)
        rows += self.positions.index_select(0, texts.positions)
        rows, attention = self.first_norm(rows), PackedAttention(texts.lengths)
        for layer in self.layers:
            rows = layer(rows, attention)
        return rows
