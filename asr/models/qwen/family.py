"""The part of the contract that is the same for every family with a Qwen decoder."""

from asr.contract.family import DecoderFamily
from asr.models.qwen.network import QwenDecoder
from asr.models.qwen.vocabulary import QwenVocabulary
from asr.models.rules import PlainRules
from asr.sampling.params import TokenRules


class QwenFamily(DecoderFamily):
    decoder_class = QwenDecoder
    gpu_dtypes = ("bfloat16",)

    vocabulary: QwenVocabulary

    def rules(self, timestamps: bool, suppress: tuple[int, ...]) -> TokenRules:
        listed = tuple(token for token in suppress if token != -1)
        return PlainRules(self.vocabulary.turn_end, self.vocabulary.text_tokens, listed)

    def tokenise(self, text: str) -> list[int]:
        return self.vocabulary.tokenise(text)

    def token_bytes(self, token: int) -> bytes:
        return self.vocabulary.token_bytes(token)
