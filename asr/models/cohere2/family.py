"""Cohere 2's side of the contract. Its tokens and languages are handled as in the first version."""

import re
from collections.abc import Sequence
from dataclasses import replace

from asr.contract.family import Instruction, Prompt
from asr.core.errors import ModelError
from asr.layers.chat_template import EARLIER_TEMPLATE_FILE, TEMPLATE_FILE, render_chat
from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint, require
from asr.layers.weights import Weights
from asr.models.cohere.family import Cohere
from asr.models.cohere2.decoder import Cohere2Decoder
from asr.models.cohere2.encoder import Cohere2Encoder
from asr.models.fast_conformer.vocabulary import NemoVocabulary

_CONTROL = re.compile(r"<\|[^|]*\|>")


def _prompt_pieces(checkpoint: Checkpoint, language: str) -> list[str]:
    """Return the control tokens that the checkpoint's template gives for a verbatim transcript."""
    request = [{"type": "audio"}, {"type": "text", "language": language, "transcript_mode": "verbatim"}]
    text = render_chat(checkpoint, [{"role": "user", "content": request}])
    if text is None:
        raise ModelError(f"{checkpoint.folder} has no {TEMPLATE_FILE}, which holds the model's prompt")
    pieces = _CONTROL.findall(text)
    if "".join(pieces) != text or f"<|{language}|>" not in pieces:
        needed = f"control tokens alone, with <|{language}|> among them"
        raise ModelError(f"the chat template in {checkpoint.folder} gives {text!r}, where Sayso needs {needed}")
    return pieces


class Cohere2(Cohere):
    decoder_class = Cohere2Decoder  # type: ignore[assignment]
    short_names = {  # noqa: RUF012
        "cohere-2": "CohereLabs/cohere-transcribe-2.0",
        "cohere-2-nano": "CohereLabs/cohere-transcribe-2.0-nano",
    }
    capabilities = replace(Cohere.capabilities, punctuation_switch=False)
    int8_by_default = False  # its networks are not the first version's
    gpu_dtypes = ("bfloat16",)  # no norm bounds the sums from one block to the next

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return checkpoint.settings("config.json").get("model_type") == "cohere_asr_v2"

    @classmethod
    def files(cls, checkpoint: Checkpoint) -> Sequence[Sequence[str]]:
        return [("tokenizer.json",), (TEMPLATE_FILE, EARLIER_TEMPLATE_FILE), WEIGHT_FILES]

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        checkpoint, config = weights.checkpoint, weights.checkpoint.settings("config.json")
        require(config, tie_word_embeddings=True)
        self.vocabulary = NemoVocabulary(checkpoint.folder / "tokenizer.json")
        self.end_token = self.vocabulary.token("<|endoftext|>")
        self.prompts = {
            language: [self.vocabulary.token(piece) for piece in ("▁", *_prompt_pieces(checkpoint, language))]
            for language in self.capabilities.languages
        }
        extractor = checkpoint.settings("processor_config.json").get("feature_extractor")
        dither = (extractor or checkpoint.settings("preprocessor_config.json")).get("dither", 1e-5)
        weights = weights.reading({name.removeprefix("model."): read for name, read in checkpoint.tensors.items()})
        self.decoder = decoder = Cohere2Decoder(weights, config.get("decoder_config") or {})
        self.encoder = Cohere2Encoder(weights, config.get("encoder_config") or {}, decoder.sizes.hidden_size, dither)

    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt:
        assert instruction.language
        tokens = list(self.prompts[instruction.language])
        return Prompt(tokens, self.decoder.max_positions - len(tokens))
