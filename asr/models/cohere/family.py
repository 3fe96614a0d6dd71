"""Cohere's side of the contract."""

from asr.contract.family import Capabilities, DecoderFamily, Instruction, Prompt
from asr.contract.network import Decoder, Encoder
from asr.contract.thresholds import Thresholds
from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint, Readers
from asr.layers.weights import Weights
from asr.models.cohere.network import CohereDecoder, CohereEncoder
from asr.models.cohere.sizes import read_sizes
from asr.models.fast_conformer.vocabulary import NemoVocabulary
from asr.models.rules import PlainRules, TransformersBeams
from asr.sampling.params import TokenRules

_PROMPT = (
    "▁ <|startofcontext|> <|startoftranscript|> <|emo:undefined|> <|{spoken}|> <|{written}|> <|{punctuation}|> "
    "<|noitn|> <|notimestamp|> <|nodiarize|>"
)


class Cohere(DecoderFamily):
    decoder_class = CohereDecoder
    short_names = {"cohere": "CohereLabs/cohere-transcribe-03-2026"}  # noqa: RUF012
    needs_detector = True
    beam_policy = TransformersBeams(length_penalty=1.0)
    # Measured on Canary. In longer windows it loops and drops words, and it is sure of what it invents over noise.
    thresholds = Thresholds(window_seconds=20, english_token_share=0.75, logprob_scale=3, unsure_probability=0.75)
    capabilities = Capabilities(
        languages=("ar", "de", "el", "en", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt", "vi", "zh"),
        needs_language=True,
        punctuation_switch=True,
    )

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return checkpoint.settings("config.json").get("model_type") == "cohere_asr"

    @classmethod
    def published_capabilities(cls, short_name: str) -> Capabilities:
        return cls.capabilities

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        checkpoint = weights.checkpoint
        self.vocabulary = NemoVocabulary(checkpoint.folder / "tokenizer.json")
        generation = checkpoint.settings("config.json") | checkpoint.settings("generation_config.json")
        self.end_token = generation.get("eos_token_id") or self.vocabulary.token("<|endoftext|>")
        # transformers saves the published names with a prefix.
        readers = {name.removeprefix("model."): read for name, read in checkpoint.readers(*WEIGHT_FILES).items()}
        self.encoder, self.decoder = self.build_networks(weights, readers)

    def build_networks(self, weights: Weights, readers: Readers) -> tuple[Encoder, Decoder]:
        sizes, weights = read_sizes(weights.checkpoint), weights.reading(readers)
        return CohereEncoder(weights, sizes), CohereDecoder(weights, sizes)

    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt:
        pieces = _PROMPT.format(
            spoken=instruction.language,
            written=instruction.to_language or instruction.language,
            punctuation="pnc" if instruction.punctuation else "nopnc",
        )
        tokens = [self.vocabulary.token(piece) for piece in pieces.split()]
        return Prompt(tokens, self.decoder.max_positions - len(tokens))

    def rules(self, timestamps: bool, suppress: tuple[int, ...]) -> TokenRules:
        return PlainRules(self.end_token, self.decoder.vocab_size, tuple(token for token in suppress if token != -1))

    def tokenise(self, text: str) -> list[int]:
        return self.vocabulary.tokenise(text)

    def token_bytes(self, token: int) -> bytes:
        return self.vocabulary.token_bytes(token)
