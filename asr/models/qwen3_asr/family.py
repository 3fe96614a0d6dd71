"""Qwen3-ASR's side of the contract. Its answer is "language English<asr_text>" or the like, and then the text."""

from collections.abc import Sequence

from asr.contract.family import Capabilities, Instruction, Prompt
from asr.contract.network import AUDIO_ROW
from asr.core.errors import ModelError
from asr.core.languages import NAMES
from asr.layers.chat_template import TEMPLATE_FILE, render_chat
from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.models.qwen.config import QwenConfig
from asr.models.qwen.family import QwenFamily
from asr.models.qwen.network import QwenDecoder
from asr.models.qwen.vocabulary import QwenVocabulary
from asr.models.qwen3_asr.encoder import EncoderNames, Qwen3AsrEncoder
from asr.models.rules import TransformersBeams

MAX_NEW_TOKENS = 512
CONTEXT_TOKENS = 256
TEMPLATE_TOKENS = 64  # room for the rest of the prompt's text

_CODES = "ar cs da de el en es fa fi fr hi hu id it ja ko mk ms nl pl pt ro ru sv th tl tr vi yue zh"
# How the answer opens for each language. These are model inputs: every character counts.
HEADINGS = {code: f"language {NAMES[code].title()}" for code in _CODES.split()} | {"tl": "language Filipino"}
_CHAT = (
    "<|im_start|>system\ncontext<|im_end|>\n"
    "<|im_start|>user\n<|audio_start|><|audio_pad|><|audio_end|><|im_end|>\n"
    "<|im_start|>assistant\n"
)

# The encoder's names, and what those of the decoder's layers and of its output layer start with.
_MAKERS_NAMES = (
    EncoderNames("thinker.audio_tower", "thinker.audio_tower.proj1", "thinker.audio_tower.proj2"),
    "thinker.model.",
    "thinker.",
)
_TRANSFORMERS_NAMES = (
    EncoderNames("model.audio_tower", "model.multi_modal_projector.linear_1", "model.multi_modal_projector.linear_2"),
    "model.language_model.",
    "",
)


def _check_template(checkpoint: Checkpoint) -> None:
    """Refuse a checkpoint whose chat template is not the published one, which `prompt` follows."""
    system, user = {"role": "system", "content": "context"}, {"role": "user", "content": [{"type": "audio"}]}
    if (text := render_chat(checkpoint, [system, user])) not in (None, _CHAT):
        raise ModelError(f"the chat template in {checkpoint.folder} gives {text!r}, where Sayso needs {_CHAT!r}")


class Qwen3Asr(QwenFamily):
    short_names = {"qwen3-asr-0.6b": "Qwen/Qwen3-ASR-0.6B", "qwen3-asr-1.7b": "Qwen/Qwen3-ASR-1.7B"}  # noqa: RUF012
    capabilities = Capabilities(languages=tuple(HEADINGS), context_tokens=CONTEXT_TOKENS)
    beam_policy = TransformersBeams(length_penalty=1.0)

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return checkpoint.settings("config.json").get("model_type") == "qwen3_asr"

    @classmethod
    def files(cls, checkpoint: Checkpoint) -> Sequence[Sequence[str]]:
        return [(TEMPLATE_FILE, "config.json"), *super().files(checkpoint)]  # the template only if there is one

    @classmethod
    def published_capabilities(cls, short_name: str) -> Capabilities:
        return cls.capabilities

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        checkpoint = weights.checkpoint
        whole = checkpoint.settings("config.json")
        config = whole.get("thinker_config", whole)
        if config.get("classify_num") or "Qwen3ASRForTokenClassification" in (whole.get("architectures") or ()):
            raise ModelError(f"{checkpoint.folder} holds Qwen3-ForcedAligner, which Sayso does not run")
        _check_template(checkpoint)
        self.vocabulary = vocabulary = QwenVocabulary(checkpoint)
        self.audio_start, self.audio_end = vocabulary.control("<|audio_start|>"), vocabulary.control("<|audio_end|>")
        self.text_start = vocabulary.control("<asr_text>")

        names, body, head = _TRANSFORMERS_NAMES if config is whole else _MAKERS_NAMES
        self.encoder = Qwen3AsrEncoder(weights, config["audio_config"], names)
        tied = whole.get("tie_word_embeddings", True) and f"{head}lm_head.weight" not in checkpoint
        language_model = QwenConfig.parse(config["text_config"] | {"model_type": "qwen3", "tie_word_embeddings": tied})
        positions = TEMPLATE_TOKENS + CONTEXT_TOKENS + self.encoder.rows(self.encoder.max_samples, False)
        self.decoder = QwenDecoder(
            weights, language_model, body=body, head=head, max_positions=positions + MAX_NEW_TOKENS
        )

    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt:
        vocabulary, language = self.vocabulary, instruction.language
        system = vocabulary.open_turn("system", vocabulary.text_of(instruction.context)) + vocabulary.close_turn()
        audio = [self.audio_start, *[AUDIO_ROW] * audio_rows, self.audio_end]
        user = vocabulary.open_turn("user") + audio + vocabulary.close_turn()
        heading = [*self.tokenise(HEADINGS[language]), self.text_start] if language else []
        return Prompt(system + user + vocabulary.open_turn("assistant") + heading, MAX_NEW_TOKENS)

    def all_token_bytes(self, tokens: Sequence[int]) -> list[bytes]:
        heading = self._heading(tokens)
        return [b""] * len(heading) + super().all_token_bytes(tokens[len(heading) :])

    def written_language(self, tokens: Sequence[int]) -> str | None:
        heading = self.vocabulary.text_of(self._heading(tokens))
        return next((code for code, own in HEADINGS.items() if heading.startswith(own)), None)

    def _heading(self, tokens: Sequence[int]) -> Sequence[int]:
        """Return the generated tokens before the text. There are none if the prompt named the language."""
        return tokens[: tokens.index(self.text_start)] if self.text_start in tokens else ()
