"""Whisper's side of the contract."""

import functools
import itertools
from collections.abc import Sequence

from asr.contract.family import Abilities, AlignmentProbe, Family, Instruction, LanguageProbe, Phrase, Prompt
from asr.core.languages import NAMES
from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.models.whisper.batched import BatchedEncoder
from asr.models.whisper.decoding import WhisperBeams, WhisperRules
from asr.models.whisper.network import ROW_SAMPLES, WhisperDecoder, WhisperEncoder
from asr.models.whisper.vocabulary import TIMESTAMP_SECONDS, Vocabulary
from asr.sampling.plan import TokenRules

_SIZES = "tiny tiny.en base base.en small small.en medium medium.en large-v2 large-v3 large-v3-turbo"
_ALIASES = {"turbo": "large-v3-turbo", "large": "large-v3", "large-v1": "large"}
_ENGLISH_VOCABULARY = 51864
_PUBLISHED_POSITIONS = 448


def _abilities(languages: tuple[str, ...], pruned: bool, positions: int) -> Abilities:
    return Abilities(
        languages=languages,
        needs_language=True,
        # Turbo and the distilled models, whose decoders were cut down, were trained to transcribe only.
        translates=len(languages) > 1 and not pruned,
        timestamps=True,
        word_times=True,
        context_tokens=positions // 2 - 1,
    )


class Whisper(Family):
    decoder_class = WhisperDecoder
    short_names = {  # noqa: RUF012
        name: f"openai/whisper-{_ALIASES.get(name, name)}" for name in [*_SIZES.split(), *_ALIASES]
    }
    int8_by_default = True
    gpu_dtypes = ("float16", "bfloat16")
    beam_policy = WhisperBeams()

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return checkpoint.settings("config.json").get("model_type") == "whisper"

    @classmethod
    def published_abilities(cls, short_name: str) -> Abilities:
        hub_id = cls.short_names[short_name]
        languages = (
            ("en",) if hub_id.endswith(".en") else tuple(code for code in NAMES if code != "yue" or "v3" in hub_id)
        )
        return _abilities(languages, "turbo" in hub_id, _PUBLISHED_POSITIONS)

    def __init__(self, weights: Weights, approximate: bool) -> None:
        config = weights.checkpoint.settings("config.json")
        generation = config | weights.checkpoint.settings("generation_config.json")
        self.vocabulary = Vocabulary(weights.checkpoint)
        encoder_class = BatchedEncoder if weights.kernels.on_gpu else WhisperEncoder
        self.encoder = encoder_class(weights, config, cache_silence=approximate)
        self.decoder = WhisperDecoder(weights, config)
        self.multilingual = generation.get("is_multilingual", config["vocab_size"] > _ENGLISH_VOCABULARY)
        self.non_speech_tokens = generation.get("suppress_tokens") or []
        if self.multilingual:
            self.language_probe = LanguageProbe([self.vocabulary.start], self.vocabulary.languages)

        layers, heads, _ = self.decoder.kv
        listed = [(layer, head) for layer, head in generation.get("alignment_heads") or []]
        fits = listed and all(layer < layers and head < heads for layer, head in listed)  # a fine-tune's may not
        self.alignment_heads = listed if fits else list(itertools.product(range(layers // 2, layers), range(heads)))

        languages = tuple(self.vocabulary.languages) if self.multilingual else ("en",)
        pruned = config["decoder_layers"] < config["encoder_layers"]
        self.abilities = _abilities(languages, pruned, self.decoder.max_positions)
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

    def spell(self, token: int) -> bytes:
        return self.vocabulary.spell(token)

    def phrases(self, tokens: Sequence[int]) -> list[Phrase]:
        """Text between timestamps. The last phrase has no end if the model stopped inside it.

        It has no text either when the model opens it and stops, as it is trained to for speech that runs on.
        """
        zero = self.vocabulary.first_timestamp
        phrases, first, start, has_text = [], 0, None, False
        for index, token in enumerate(tokens):
            seconds = (token - zero) * TIMESTAMP_SECONDS
            if token < zero:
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

    def _task_tokens(self, instruction: Instruction, timestamps: bool) -> list[int]:
        vocabulary = self.vocabulary
        tokens = [vocabulary.start]
        if self.multilingual:
            assert instruction.language
            task = vocabulary.translate if instruction.translate else vocabulary.transcribe
            tokens += [vocabulary.languages[instruction.language], task]
        return tokens if timestamps else [*tokens, vocabulary.no_timestamps]
