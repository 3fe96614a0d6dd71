"""Canary's side of the contract. Its prompt, tokens and search are Cohere's."""

from asr.contract.family import Capabilities
from asr.contract.network import Decoder, Encoder
from asr.layers.checkpoint import Checkpoint, Readers
from asr.layers.weights import Weights
from asr.models.canary.network import build_decoder
from asr.models.cohere.family import Cohere
from asr.models.fast_conformer.transformers_layout import build_encoder, nemo_name
from asr.models.fast_conformer.vocabulary import EUROPEAN


class Canary(Cohere):
    short_names = {"canary": "nvidia/canary-1b-v2"}  # noqa: RUF012
    int8_by_default = True
    capabilities = Capabilities(
        languages=EUROPEAN,
        needs_language=True,
        translates=True,
        translates_english_to=EUROPEAN,
        punctuation_switch=False,  # with <|nopnc|> it still punctuates, and may even write another language
    )

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return checkpoint.settings("config.json").get("model_type") == "canary"

    def build_networks(self, weights: Weights, readers: Readers) -> tuple[Encoder, Decoder]:
        config = weights.checkpoint.settings("config.json")
        encoder_weights = weights.reading({nemo_name(name): read for name, read in readers.items()})
        encoder = build_encoder(encoder_weights, config["encoder_config"], projection=None)
        return encoder, build_decoder(weights, readers, config["decoder_config"])
