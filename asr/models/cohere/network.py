"""Cohere's decoder, and its FastConformer, whose output is projected to the decoder's hidden size."""

from torch import Tensor

from asr.contract.network import Decoder
from asr.kernels.pages import KVShape
from asr.layers.decoder import AttentionNames, DecoderLayer, DecoderStack, load_cross_attention, load_self_attention
from asr.layers.transformer import FeedForward
from asr.layers.weights import Weights
from asr.models.cohere.sizes import Sizes
from asr.models.fast_conformer.encoder import EncoderSizes, FastConformer


def _names(norm: str, attention: str) -> AttentionNames:
    query, key, value = (f"{attention}.{part}_net" for part in ("query", "key", "value"))
    return AttentionNames(norm, query, key, value, f"{attention}.out_projection")


def _layer(weights: Weights, name: str, sizes: Sizes) -> DecoderLayer:
    hidden_size, heads, intermediate_size = (
        sizes.decoder_hidden_size,
        sizes.decoder_heads,
        sizes.decoder_intermediate_size,
    )
    return DecoderLayer(
        load_self_attention(weights, _names(f"{name}.layer_norm_1", f"{name}.first_sub_layer"), hidden_size, heads),
        load_cross_attention(weights, _names(f"{name}.layer_norm_2", f"{name}.second_sub_layer"), hidden_size, heads),
        FeedForward(
            weights.norm(f"{name}.layer_norm_3", hidden_size),
            weights.linear(f"{name}.third_sub_layer.dense_in", inputs=hidden_size, outputs=intermediate_size),
            weights.linear(f"{name}.third_sub_layer.dense_out", inputs=intermediate_size, outputs=hidden_size),
            "relu",
        ),
    )


class CohereDecoder(DecoderStack, Decoder):
    def __init__(self, weights: Weights, sizes: Sizes) -> None:
        hidden_size, heads = sizes.decoder_hidden_size, sizes.decoder_heads
        self.vocab_size, self.max_positions = sizes.vocab_size, sizes.max_positions
        self.kv = self.cross_kv = KVShape(sizes.decoder_layers, heads, hidden_size // heads)
        embedding, stack = "transf_decoder._embedding", "transf_decoder._decoder"
        self.tokens = weights.embedding(f"{embedding}.token_embedding", self.vocab_size, hidden_size)
        self.positions = weights.tensor(f"{embedding}.position_embedding.pos_enc", self.max_positions, hidden_size)
        self.embedding_norm = weights.norm(f"{embedding}.layer_norm", hidden_size)
        self.layers = [_layer(weights, f"{stack}.layers.{index}", sizes) for index in range(self.kv.layers)]
        self.final_norm = weights.norm(f"{stack}.final_layer_norm", hidden_size)
        self.head = weights.linear("log_softmax.mlp.layer0", inputs=hidden_size, outputs=self.vocab_size)

    def embed_input_ids(self, input_ids: Tensor, positions: Tensor, audio_rows: Tensor | None) -> Tensor:
        return self.embedding_norm(self.tokens[input_ids] + self.positions[positions])


class CohereEncoder(FastConformer):
    def __init__(self, weights: Weights, sizes: Sizes) -> None:
        encoder_sizes = EncoderSizes(
            mel_bins=sizes.mel_bins,
            subsampling_channels=sizes.subsampling_channels,
            layers=sizes.encoder_layers,
            hidden_size=sizes.encoder_hidden_size,
            heads=sizes.encoder_heads,
            intermediate_size=sizes.encoder_intermediate_size,
            conv_kernel_size=sizes.conv_kernel_size,
            window_seconds=35,
            dither=1e-5,
        )
        super().__init__(weights, encoder_sizes, projection=("encoder_decoder_proj", sizes.decoder_hidden_size))
