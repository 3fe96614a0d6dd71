"""FireRedASR2-LLM's side of the contract."""

from collections.abc import Sequence

from asr.contract.family import Capabilities, Instruction, Prompt
from asr.contract.network import AUDIO_ROW
from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.models.firered_llm.layouts import ORIGINAL_FILES, is_merged, is_original, read_merged, read_original
from asr.models.firered_llm.network import AdaptedEncoder
from asr.models.qwen.config import QwenConfig
from asr.models.qwen.family import QwenFamily
from asr.models.qwen.network import QwenDecoder
from asr.models.qwen.vocabulary import QwenVocabulary
from asr.models.rules import TransformersBeams

REQUEST = "请转写音频为文字"  # a model input: every character counts


class FireRedLlm(QwenFamily):
    short_names = {"firered-llm": "FireRedTeam/FireRedASR2-LLM"}  # noqa: RUF012
    capabilities = Capabilities(languages=("zh", "en", "yue"), takes_language=False, punctuates=False, beam_size=3)
    beam_policy = TransformersBeams(length_penalty=1.0, repetition_penalty=3.0)  # as in the makers' recipe

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return is_merged(checkpoint) or is_original(checkpoint)

    @classmethod
    def files(cls, checkpoint: Checkpoint) -> Sequence[Sequence[str]]:
        return super().files(checkpoint) if is_merged(checkpoint) else ORIGINAL_FILES

    @classmethod
    def published_capabilities(cls, short_name: str) -> Capabilities:
        return cls.capabilities

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        layout = read_merged(weights) if is_merged(weights.checkpoint) else read_original(weights)
        # The merged layout's config.json describes the whole model, so its model_type need not be Qwen's.
        config = QwenConfig.parse(layout.language_model.settings("config.json") | {"model_type": "qwen2"})
        self.vocabulary = vocabulary = QwenVocabulary(layout.language_model)
        self.encoder = AdaptedEncoder(layout, config.hidden_size)
        self.opening = vocabulary.open_turn("user")
        self.closing = vocabulary.tokenise(REQUEST) + vocabulary.close_turn() + vocabulary.open_turn("assistant")
        longest = self.prompt(Instruction(language=None), self.encoder.rows(self.encoder.max_samples, False))
        max_positions = len(longest.tokens) + longest.max_new_tokens
        self.decoder = QwenDecoder(layout.weights, config, body="llm.model.", head="llm.", max_positions=max_positions)

    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt:
        return Prompt(self.opening + [AUDIO_ROW] * audio_rows + self.closing, max_new_tokens=audio_rows)

    def postprocess_text(self, text: str) -> str:
        return text.lower()
