"""Cohere's FastConformer, whose output is projected to the decoder's hidden size."""

from asr.layers.weights import Weights
from asr.models.cohere.sizes import Sizes
from asr.models.fast_conformer.encoder import EncoderSizes, FastConformer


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
