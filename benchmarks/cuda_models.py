"""Every speech family's networks, small and with seeded random weights, made without any file or other package.

The head sizes are the published ones, since the kernels are compiled for them.
"""

import zlib
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from asr.contract.family import Capabilities, DecoderFamily, Instruction, Prompt
from asr.contract.network import AUDIO_ROW, Decoder, Encoder
from asr.features.kaldi import Normalisation
from asr.kernels.reference import Kernels
from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.models.cohere.family import Cohere
from asr.models.cohere.network import CohereDecoder, CohereEncoder
from asr.models.cohere.sizes import Sizes
from asr.models.cohere2.decoder import Cohere2Decoder
from asr.models.cohere2.encoder import Cohere2Encoder
from asr.models.cohere2.family import Cohere2
from asr.models.firered.decoder import FireRedDecoder
from asr.models.firered.encoder import FireRedEncoder
from asr.models.firered.family import FireRedAed
from asr.models.firered_llm import layouts as firered_llm
from asr.models.firered_llm.family import FireRedLlm
from asr.models.firered_llm.network import AdaptedEncoder
from asr.models.funasr.family import FunAsr
from asr.models.funasr.network import FunAsrEncoder
from asr.models.qwen.config import QwenConfig
from asr.models.qwen.network import QwenDecoder
from asr.models.qwen3_asr.encoder import EncoderNames, Qwen3AsrEncoder
from asr.models.qwen3_asr.family import Qwen3Asr
from asr.models.rules import PlainRules, TransformersBeams
from asr.models.whisper.family import Whisper
from asr.models.whisper.network import WhisperDecoder, WhisperEncoder
from asr.models.whisper.sparse_padding import SparsePadding
from asr.sampling.params import TokenRules

VOCABULARY, POSITIONS, WIDTH = 203, 200, 128
NOWHERE = Checkpoint(Path(), readers={})
FIRERED_SIZES = {"idim": 80, "d_model": WIDTH, "n_head": 2, "kernel_size": 33, "n_layers_enc": 1, "n_layers_dec": 2}
FIRERED_FEATURES = Normalisation(torch.full((80,), 20.0), torch.full((80,), 0.3))


class DrawnWeights(Weights):
    """A tensor depends only on its name and shape, so every back end gets the same model."""

    def _read(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        noise = torch.randn(shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))
        if len(shape) > 1:
            return (noise * noise[0].numel() ** -0.5).to(dtype)
        return (noise * 0.1 + name.endswith(("weight", "running_var"))).to(dtype)


def _whisper(weights: Weights) -> tuple[Encoder, Decoder]:
    parts = {"attention_heads": 2, "ffn_dim": 2 * WIDTH, "layers": 2}
    config = {f"{side}_{part}": size for side in ("encoder", "decoder") for part, size in parts.items()}
    config |= {"d_model": WIDTH, "num_mel_bins": 128, "vocab_size": VOCABULARY}
    config |= {"max_source_positions": 300, "max_target_positions": POSITIONS}
    return WhisperEncoder(weights, config, SparsePadding(300, [150, 290], repeats=8)), WhisperDecoder(weights, config)


def _cohere(weights: Weights) -> tuple[Encoder, Decoder]:
    encoder = {"encoder_layers": 1, "encoder_hidden_size": 160, "encoder_heads": 1, "encoder_intermediate_size": WIDTH}
    decoder = {
        "decoder_layers": 2,
        "decoder_hidden_size": 2 * WIDTH,
        "decoder_heads": 2,
        "decoder_intermediate_size": WIDTH,
    }
    sizes = Sizes(subsampling_channels=8, max_positions=POSITIONS, vocab_size=VOCABULARY, **encoder, **decoder)
    return CohereEncoder(weights, sizes), CohereDecoder(weights, sizes)


def _cohere2(weights: Weights) -> tuple[Encoder, Decoder]:
    encoder = {"num_hidden_layers": 1, "hidden_size": 160, "num_attention_heads": 1, "subsampling_conv_channels": 8}
    decoder = {"num_hidden_layers": 2, "hidden_size": WIDTH, "num_attention_heads": 2, "num_key_value_heads": 1}
    decoder |= {"intermediate_size": WIDTH, "vocab_size": VOCABULARY, "max_position_embeddings": POSITIONS}
    return Cohere2Encoder(weights, encoder | {"intermediate_size": WIDTH}, WIDTH, 1e-5), Cohere2Decoder(
        weights, decoder
    )


def _firered(weights: Weights) -> tuple[Encoder, Decoder]:
    decoder = FireRedDecoder(weights, "decoder", FIRERED_SIZES | {"odim": VOCABULARY}, POSITIONS, smoothing=1.25)
    return FireRedEncoder(weights, FIRERED_SIZES, FIRERED_FEATURES, max_seconds=20), decoder


def _qwen(weights: Weights, model_type: str, heads: int, tied: bool) -> QwenDecoder:
    config = {"model_type": model_type, "vocab_size": VOCABULARY, "tie_word_embeddings": tied, "num_hidden_layers": 2}
    config |= {"hidden_size": WIDTH, "intermediate_size": WIDTH}
    config |= {"num_attention_heads": heads, "num_key_value_heads": 1, "head_dim": 128}
    return QwenDecoder(weights, QwenConfig.parse(config), body="llm.model.", head="llm.", max_positions=POSITIONS)


def _firered_llm(weights: Weights) -> tuple[Encoder, Decoder]:
    layout = firered_llm.FireRedLlmLayout(
        weights, FIRERED_SIZES, FIRERED_FEATURES, joined_rows=2, language_model=NOWHERE
    )
    return AdaptedEncoder(layout, WIDTH), _qwen(weights, "qwen2", heads=7, tied=False)


def _funasr(weights: Weights) -> tuple[Encoder, Decoder]:
    stages = {"num_blocks": 1, "tp_blocks": 1}
    sizes = {"output_size": WIDTH, "linear_units": WIDTH, "attention_heads": 1, "kernel_size": 11}
    config = {
        "frontend_conf": {"n_mels": 80, "lfr_m": 7},
        "audio_encoder_conf": stages | sizes,
        "audio_adaptor_conf": {"ffn_dim": WIDTH, "intermediate_size": WIDTH, "attention_heads": 1},
    }
    return FunAsrEncoder(weights, config, WIDTH, has_ctc=False), _qwen(weights, "qwen3", heads=2, tied=True)


def _qwen3_asr(weights: Weights) -> tuple[Encoder, Decoder]:
    config = {"d_model": WIDTH, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": WIDTH}
    config |= {"num_mel_bins": 128, "downsample_hidden_size": 8, "n_window_infer": 800, "output_dim": WIDTH}
    encoder = Qwen3AsrEncoder(weights, config, EncoderNames("tower", "up", "down"))
    return encoder, _qwen(weights, "qwen3", heads=2, tied=True)


# FireRedLID has the networks of FireRedASR-AED.
NETWORKS: dict[type[DecoderFamily], Callable[[Weights], tuple[Encoder, Decoder]]] = {
    Whisper: _whisper,
    Cohere: _cohere,
    Cohere2: _cohere2,
    FireRedAed: _firered,
    FireRedLlm: _firered_llm,
    FunAsr: _funasr,
    Qwen3Asr: _qwen3_asr,
}


class DrawnModel(DecoderFamily):
    """A family's networks, with tokens that mean nothing and never end."""

    capabilities = Capabilities(languages=("en",))
    beam_policy = TransformersBeams(length_penalty=1.0)

    def __init__(self, family: type[DecoderFamily], kernels: Kernels) -> None:
        self.encoder, self.decoder = NETWORKS[family](DrawnWeights(NOWHERE, kernels, {}))

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return False

    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt:
        tokens = [1, *[AUDIO_ROW] * (0 if self.decoder.cross_kv else audio_rows), 2]
        return Prompt(tokens, POSITIONS - len(tokens))

    def rules(self, timestamps: bool, suppress: tuple[int, ...]) -> TokenRules:
        return PlainRules(end_token=0, text_tokens=VOCABULARY, suppressed=(0,))

    def tokenise(self, text: str) -> list[int]:
        return [int(word) for word in text.split()]

    def token_bytes(self, token: int) -> bytes:
        return b" %d" % token
