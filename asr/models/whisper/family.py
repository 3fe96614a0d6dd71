"""Whisper's side of the contract."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

from asr.contract.family import (
    AlignmentProbe,
    Capabilities,
    DecoderFamily,
    Instruction,
    LanguageProbe,
    Phrase,
    Prompt,
    TimestampProbe,
)
from asr.contract.thresholds import Thresholds
from asr.core.errors import ModelError
from asr.core.languages import NAMES
from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint
from asr.layers.weights import Weights
from asr.models.whisper.configured import Configured, read_configured
from asr.models.whisper.measured import measured
from asr.models.whisper.network import ROW_SAMPLES, WhisperDecoder, WhisperEncoder
from asr.models.whisper.published import ENGLISH_TOKENS, HUB_IDS, original_of
from asr.models.whisper.rules import WhisperBeams, WhisperRules
from asr.models.whisper.sparse_padding import SparsePadding
from asr.models.whisper.vocabulary import TIMESTAMP_SECONDS, WhisperVocabulary
from asr.sampling.params import TokenRules

_ENGLISH_END_TOKEN = 50256
_PUBLISHED_POSITIONS = 448


def _capabilities(languages: tuple[str, ...], pruned: bool, positions: int) -> Capabilities:
    return Capabilities(
        languages=languages,
        needs_language=True,
        # Turbo and the distilled models, whose decoders were cut down, were trained to transcribe only.
        translates=len(languages) > 1 and not pruned,
        timestamps=True,
        word_times=True,
        writes_figures=True,
        context_tokens=positions // 2 - 1,
    )


class Whisper(DecoderFamily):
    decoder_class = WhisperDecoder
    short_names = HUB_IDS
    gpu_dtypes = ("float16", "bfloat16")
    beam_policy = WhisperBeams()
    thresholds = Thresholds(window_seconds=26)  # in a fuller window it often stops early, and must resume

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return checkpoint.settings("config.json").get("model_type") == "whisper"

    @classmethod
    def files(cls, checkpoint: Checkpoint) -> Sequence[Sequence[str]]:
        can_borrow_tokenizer = original_of(checkpoint.settings("config.json"))
        return [WEIGHT_FILES] if can_borrow_tokenizer else super().files(checkpoint)

    @classmethod
    def suits_int8(cls, checkpoint: Checkpoint) -> bool:
        return measured(checkpoint) is not None

    @classmethod
    def uses_detector(cls, checkpoint: Checkpoint) -> bool:
        known = measured(checkpoint)
        return checkpoint.settings("config.json").get("vocab_size", 0) > ENGLISH_TOKENS and not (
            known and known.is_scout
        )

    @classmethod
    def published_capabilities(cls, short_name: str) -> Capabilities:
        hub_id = cls.short_names[short_name]
        is_english = hub_id.endswith(".en") or "distil" in hub_id
        languages = ("en",) if is_english else tuple(code for code in NAMES if code != "yue" or "v3" in hub_id)
        return _capabilities(languages, "turbo" in hub_id, _PUBLISHED_POSITIONS)

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        config = weights.checkpoint.settings("config.json")
        generation = config | weights.checkpoint.settings("generation_config.json")
        self.vocabulary = WhisperVocabulary(weights.checkpoint.tokenizer_folder, config["vocab_size"])
        known = measured(weights.checkpoint)
        sparse = known and SparsePadding(config["max_source_positions"], known.register_rows, known.repeats)
        self.encoder = WhisperEncoder(weights, config, sparse if sparse_padding else None)
        self.decoder = WhisperDecoder(weights, config)
        self.multilingual = generation.get("is_multilingual", self.vocabulary.end > _ENGLISH_END_TOKEN)
        self.non_speech_tokens = generation.get("suppress_tokens") or []
        if generation.get("no_timestamps_token_id") not in (None, self.vocabulary.no_timestamps):
            raise ModelError(f"the tokenizer in {weights.checkpoint.tokenizer_folder} is that of another Whisper")

        layers, heads, _ = self.decoder.kv
        listed = [(layer, head) for layer, head in generation.get("alignment_heads") or []]
        fits = listed and all(layer < layers and head < heads for layer, head in listed)  # a fine-tune's may not
        self.alignment_heads = listed if fits else list(itertools.product(range(layers // 2, layers), range(heads)))

        languages = tuple(self.vocabulary.languages) if self.multilingual else ("en",)
        pruned = config["decoder_layers"] < config["encoder_layers"]
        self.capabilities = _capabilities(languages, pruned, self.decoder.max_positions)
        if self.multilingual:
            self._follow(read_configured(generation, self.vocabulary), is_scout=bool(known and known.is_scout))
        if known:  # a fine-tune may have been taught one script
            self.capabilities = replace(self.capabilities, chinese_script="Hans")
        if not self.vocabulary.timestamps:
            self.capabilities = replace(self.capabilities, timestamps=False)
        elif not generation.get("return_timestamps"):
            usual = Instruction(
                language=self.capabilities.default_language,
                to_language="en" if self.capabilities.only_translates else None,
            )
            prompt = self._task_tokens(usual, timestamps=True)
            self.timestamp_probe = TimestampProbe(prompt, self.vocabulary.timestamps, self.vocabulary.no_timestamps)
        self._rules = functools.lru_cache(maxsize=16)(functools.partial(WhisperRules, self.vocabulary))

    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt:
        context = [self.vocabulary.previous, *instruction.context] if instruction.context else []
        tokens = context + self._task_tokens(instruction, instruction.timestamps)
        return Prompt(tokens, self.decoder.max_positions // 2, no_speech=(len(context), self.vocabulary.no_speech))

    def rules(self, timestamps: bool, suppress: tuple[int, ...]) -> TokenRules:
        tokens = {*suppress, *(self.non_speech_tokens if -1 in suppress else ())} - {-1}
        return self._rules(frozenset(tokens), timestamps)

    def tokenise(self, text: str) -> list[int]:
        return self.vocabulary.tokenise(text)

    def token_bytes(self, token: int) -> bytes:
        return self.vocabulary.token_bytes(token)

    def phrases(self, tokens: Sequence[int]) -> list[Phrase]:
        """Text between timestamps. The last phrase has no end if the model stopped inside it.

        It has no text either when the model opens it and stops, as it is trained to for speech that runs on.
        """
        zero = self.vocabulary.first_timestamp
        phrases, first, start, has_text = [], 0, None, False
        for index, token in enumerate(tokens):
            seconds = (token - zero) * TIMESTAMP_SECONDS
            if token not in self.vocabulary.timestamps:
                has_text = True
            elif has_text:
                phrases.append(Phrase(first, index + 1, start, seconds))
                first, start, has_text = index + 1, seconds, False
            else:
                start = seconds
        return [*phrases, Phrase(first, len(tokens), start)] if first < len(tokens) else phrases

    def alignment_probe(self, instruction: Instruction) -> AlignmentProbe:
        before = self._task_tokens(instruction, timestamps=False)
        return AlignmentProbe(before, [self.vocabulary.end], self.alignment_heads, ROW_SAMPLES)

    def _follow(self, configured: Configured, is_scout: bool) -> None:
        """Take on a fine-tune's language and task. Its language may be one that it has added, which has no code."""
        languages = self.vocabulary.languages
        code = next((code for code, token in languages.items() if token == configured.language_token), None)
        is_added = configured.language_token is not None and code is None
        self._language_token = configured.language_token or languages.get("en", self.vocabulary.start + 1)
        probe = LanguageProbe([self.vocabulary.start], languages, ROW_SAMPLES if is_scout else None)
        self.language_probe = None if is_added else probe
        self.capabilities = replace(
            self.capabilities,
            default_language=code,
            needs_language=not is_added,
            translates=self.capabilities.translates or configured.translates,
            only_translates=configured.translates,
        )

    def _task_tokens(self, instruction: Instruction, timestamps: bool) -> list[int]:
        vocabulary = self.vocabulary
        tokens = [vocabulary.start]
        if self.multilingual:
            task = vocabulary.translate if instruction.to_language else vocabulary.transcribe
            language = vocabulary.languages[instruction.language] if instruction.language else self._language_token
            tokens += [language, task]
        return tokens if timestamps else [*tokens, vocabulary.no_timestamps]
