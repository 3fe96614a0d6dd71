"""wav2vec2's side of the contract."""

import re
import unicodedata
from collections.abc import Sequence

from asr.contract.ctc import CtcFamily
from asr.contract.family import Capabilities
from asr.core.errors import ModelError
from asr.core.languages import NAMES
from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint, require
from asr.layers.weights import Weights
from asr.models.ctc import CtcTransducer
from asr.models.rules import PlainRules
from asr.models.wav2vec2.network import SAMPLE_RATE, Wav2Vec2Encoder
from asr.sampling.params import TokenRules

_SPECIAL = re.compile(r"<.+>|\[.+\]")
_SEPARATORS = ("|", " ")


class Wav2Vec2(CtcFamily):
    decoder_class = CtcTransducer
    int8_by_default = True

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return checkpoint.settings("config.json").get("model_type") == "wav2vec2"

    @classmethod
    def files(cls, checkpoint: Checkpoint) -> Sequence[Sequence[str]]:
        return [WEIGHT_FILES]

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        checkpoint = weights.checkpoint
        config, preprocessing = checkpoint.settings("config.json"), _preprocessing(checkpoint)
        require(preprocessing, sampling_rate=SAMPLE_RATE)
        self._ids = _read_vocabulary(checkpoint, config["vocab_size"])
        self.separator = next((self._ids[each] for each in _SEPARATORS if each in self._ids), None)
        letters = {token: piece for piece, token in self._ids.items() if not _SPECIAL.fullmatch(piece)}
        self._pieces = letters if self.separator is None else letters | {self.separator: " "}

        weights = weights.reading({_older_name(name): read for name, read in checkpoint.tensors.items()})
        self.encoder = Wav2Vec2Encoder(weights, config, preprocessing.get("do_normalize", True))
        row_seconds = self.encoder.features.row_samples / SAMPLE_RATE
        self.decoder = CtcTransducer(config["vocab_size"], config.get("pad_token_id", 0), row_seconds)
        is_english = all(piece.isascii() for piece in letters.values())  # no setting lists the languages
        self.capabilities = Capabilities(
            languages=("en",) if is_english else tuple(NAMES),
            takes_language=is_english,
            word_times=True,
            punctuates=False,
            searches=False,
        )

    def rules(self, timestamps: bool, suppress: tuple[int, ...]) -> TokenRules:
        blank = self.decoder.blank
        return PlainRules(blank, self.decoder.vocab_size, tuple({*suppress} - {-1, blank}))

    def spell(self, letter: str) -> list[int]:
        decomposed = unicodedata.normalize("NFKD", letter)
        unaccented = "".join(part for part in decomposed if not unicodedata.combining(part))
        for form in (letter, decomposed, unaccented):
            for cased in (form, form.lower(), form.upper()):
                if all(part in self._ids for part in cased):
                    return [self._ids[part] for part in cased]
        return []

    def tokenise(self, text: str) -> list[int]:
        space = [] if self.separator is None else [self.separator]
        return [token for letter in text for token in (space if letter.isspace() else self.spell(letter))]

    def token_bytes(self, token: int) -> bytes:
        return self._pieces.get(token, "").encode()


def _preprocessing(checkpoint: Checkpoint) -> dict:
    in_processor = checkpoint.settings("processor_config.json").get("feature_extractor")
    return in_processor or checkpoint.settings("preprocessor_config.json")


def _read_vocabulary(checkpoint: Checkpoint, vocab_size: int) -> dict[str, int]:
    ids = checkpoint.settings("vocab.json")
    if not (ids and "lm_head.weight" in checkpoint):
        raise ModelError(f"the wav2vec2 in {checkpoint.folder} has no CTC head with a vocab.json: use a fine-tuned one")
    if not all(isinstance(token, int) for token in ids.values()):
        raise ModelError(f"the wav2vec2 in {checkpoint.folder} has a vocabulary for each language: use one with one")
    return {piece: token for piece, token in ids.items() if token < vocab_size}


def _older_name(name: str) -> str:
    """torch has renamed the two halves of a weight norm, and checkpoints come with either name."""
    prefix = "parametrizations.weight.original"
    return name.replace(f"{prefix}0", "weight_g").replace(f"{prefix}1", "weight_v")
