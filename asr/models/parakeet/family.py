"""Parakeet's side of the contract."""

from asr.contract.family import Capabilities, TransducerFamily
from asr.contract.thresholds import Thresholds
from asr.core.languages import NAMES
from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint
from asr.layers.weights import Weights
from asr.models.fast_conformer.transformers_layout import build_encoder, nemo_name
from asr.models.fast_conformer.vocabulary import EUROPEAN, NemoVocabulary
from asr.models.parakeet.network import LstmTransducer, build_ctc_head
from asr.models.rules import PlainRules
from asr.sampling.params import TokenRules


def _capabilities(languages: tuple[str, ...], punctuates: bool) -> Capabilities:
    return Capabilities(
        languages=languages, takes_language=len(languages) == 1, word_times=True, punctuates=punctuates, searches=False
    )


class Parakeet(TransducerFamily):
    decoder_class = LstmTransducer
    short_names = {"parakeet": "nvidia/parakeet-tdt-0.6b-v3"}  # noqa: RUF012
    needs_detector = True
    int8_by_default = True
    # It is surer of its words than Whisper, also of those that it invents.
    thresholds = Thresholds(logprob_scale=4, unsure_probability=0.85, hotword_nats=8)

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return checkpoint.settings("config.json").get("model_type") in ("parakeet_tdt", "parakeet_rnnt", "parakeet_ctc")

    @classmethod
    def published_capabilities(cls, short_name: str) -> Capabilities:
        return _capabilities(EUROPEAN, punctuates=True)

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        checkpoint = weights.checkpoint
        config = checkpoint.settings("config.json")
        weights = weights.reading({nemo_name(name): read for name, read in checkpoint.readers(*WEIGHT_FILES).items()})
        self.vocabulary = NemoVocabulary(checkpoint.folder / "tokenizer.json")
        if config["model_type"] == "parakeet_ctc":
            self.encoder = build_encoder(weights, config["encoder_config"], projection=None)
            self.decoder = build_ctc_head(weights, config)
        else:
            projection = "encoder_projector", config["decoder_hidden_size"]
            self.encoder = build_encoder(weights, config["encoder_config"], projection)
            self.decoder = LstmTransducer(weights, config)
            self.unknown_token = self.vocabulary.token("<unk>")
        pieces = self.vocabulary.pieces()
        self.capabilities = _capabilities(_languages(pieces), punctuates="." in pieces)

    def rules(self, timestamps: bool, suppress: tuple[int, ...]) -> TokenRules:
        blank = self.decoder.blank
        return PlainRules(blank, self.decoder.vocab_size, tuple({*suppress} - {-1, blank}))

    def tokenise(self, text: str) -> list[int]:
        return self.vocabulary.tokenise(text)

    def token_bytes(self, token: int) -> bytes:
        return self.vocabulary.token_bytes(token)


def _languages(pieces: set[str]) -> tuple[str, ...]:
    """Tell a checkpoint's languages from its vocabulary, since no setting lists them."""
    if "<|predict_lang|>" in pieces:
        return EUROPEAN
    is_english = all(piece.replace("▁", "").isascii() for piece in pieces)
    return ("en",) if is_english else tuple(NAMES)
