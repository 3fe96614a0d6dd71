"""Fun-ASR's side of the contract."""

import io
import re
from collections.abc import Sequence

from torch import Tensor

from asr.contract.family import Capabilities, Instruction, Prompt
from asr.contract.network import AUDIO_ROW
from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.models.funasr import layouts
from asr.models.funasr.network import FunAsrEncoder
from asr.models.funasr.text import LANGUAGES, NANO_LANGUAGES, SILENCE, SYSTEM, request_text
from asr.models.funasr.token_times import TokenTimer, find_ctc_vocabulary
from asr.models.qwen.config import QwenConfig
from asr.models.qwen.family import QwenFamily
from asr.models.qwen.network import QwenDecoder
from asr.models.qwen.vocabulary import QwenVocabulary
from asr.models.rules import TransformersBeams

MAX_NEW_TOKENS = 512
HINT_TOKENS = 256  # for the context, and as many for the hotwords
TEMPLATE_TOKENS = 128  # room for the rest of the prompt's text
LOW_FRAME_RATE_SHARE = 8


def _has_safetensors(checkpoint: Checkpoint) -> bool:
    return layouts.is_native(checkpoint) or layouts.is_for_vllm(checkpoint)


def _capabilities(multilingual: bool, word_times: bool) -> Capabilities:
    return Capabilities(
        languages=tuple(LANGUAGES if multilingual else NANO_LANGUAGES),
        word_times=word_times,
        writes_figures=True,
        itn_switch=True,
        context_tokens=HINT_TOKENS,
        hotword_tokens=HINT_TOKENS,
    )


class FunAsr(QwenFamily):
    short_names = {  # noqa: RUF012
        "fun-asr-nano": "FunAudioLLM/Fun-ASR-Nano-2512",
        "fun-asr-mlt-nano": "FunAudioLLM/Fun-ASR-MLT-Nano-2512",
    }
    beam_policy = TransformersBeams(length_penalty=1.0)

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return _has_safetensors(checkpoint) or layouts.is_original(checkpoint)

    @classmethod
    def files(cls, checkpoint: Checkpoint) -> Sequence[Sequence[str]]:
        if layouts.is_native(checkpoint):
            layouts.native_config(checkpoint)  # so that an earlier upload in the hub's cache is replaced by the newest
        return super().files(checkpoint) if _has_safetensors(checkpoint) else layouts.ORIGINAL_FILES

    @classmethod
    def published_capabilities(cls, short_name: str) -> Capabilities:
        return _capabilities(multilingual="mlt" in short_name, word_times=False)

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        weights, config, language_model = layouts.read_layout(weights)
        sizes = QwenConfig.parse(language_model.settings("config.json"))
        self.vocabulary = vocabulary = QwenVocabulary(language_model)
        ctc_vocabulary = find_ctc_vocabulary(weights.checkpoint, config)
        self.encoder = encoder = FunAsrEncoder(weights, config, sizes.hidden_size, has_ctc=bool(ctc_vocabulary))
        self.timer = TokenTimer(weights, config, ctc_vocabulary, encoder.sanm_size) if ctc_vocabulary else None
        # Nothing in a checkpoint lists its languages. The frame rate is what sets Nano apart from MLT.
        low_frame_rate = config["audio_adaptor_conf"].get("use_low_frame_rate", False)
        self.capabilities = _capabilities(multilingual=not low_frame_rate, word_times=bool(self.timer))
        self.row_share = LOW_FRAME_RATE_SHARE if low_frame_rate else 1

        training = config.get("dataset_conf", {})
        system_turn = vocabulary.open_turn("system", SYSTEM) + vocabulary.close_turn()
        self.opening = system_turn if training.get("sys_prompt", True) else []
        self.closing = vocabulary.close_turn() + vocabulary.open_turn("assistant")
        if not training.get("do_think", True):  # the answer begins with a think block that is already closed
            for control in ("<think>", "</think>"):
                self.closing += [vocabulary.control(control), *self.tokenise("\n\n")]

        max_rows = len(self._placeholders(encoder.rows(encoder.max_samples, False)))
        max_positions = TEMPLATE_TOKENS + 2 * HINT_TOKENS + max_rows + MAX_NEW_TOKENS
        self.decoder = QwenDecoder(weights, sizes, body="llm.model.", head="llm.", max_positions=max_positions)

    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt:
        context = self.vocabulary.text_of(instruction.context)
        request = request_text(instruction.language, instruction.itn, context, instruction.hotwords)
        user_turn = self.vocabulary.open_turn("user", request) + self._placeholders(audio_rows)
        tokens = self.opening + user_turn + self.closing
        return Prompt(tokens, min(MAX_NEW_TOKENS, self.decoder.max_positions - len(tokens)))

    def all_token_bytes(self, tokens: Sequence[int]) -> list[bytes]:
        token_bytes = super().all_token_bytes(tokens)
        blanked = io.BytesIO(b"".join(token_bytes).replace(SILENCE, b" " * len(SILENCE)))
        return [blanked.read(len(piece)) for piece in token_bytes]

    def postprocess_text(self, text: str) -> str:
        return re.sub(r"\s+", " ", text)

    def time_tokens(self, encoder_output: Tensor, tokens: Sequence[int]) -> list[tuple[float, float]] | None:
        return self.timer(encoder_output, self.all_token_bytes(tokens)) if self.timer else None

    def _placeholders(self, audio_rows: int) -> list[int]:
        """Return how many rows enter the prompt. At the low frame rate, the first rows hold the whole clip."""
        return [AUDIO_ROW] * -(-audio_rows // self.row_share)
