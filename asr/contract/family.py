"""A model as the pipeline sees it: prompts, tokens and text."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from torch import Tensor

from asr.contract.model import Model
from asr.contract.network import Decoder, Encoder
from asr.sampling.plan import BeamPolicy, TokenRules


@dataclass(frozen=True, kw_only=True)
class Abilities:
    languages: tuple[str, ...]
    transcribes: bool = True  # false for a model that only tells the language
    needs_language: bool = False  # its prompt names one, so one must be given or detected
    takes_language: bool = True  # false if a given language changes nothing
    translates: bool = False
    timestamps: bool = False  # it generates time tokens
    word_times: bool = False  # by `alignment_probe` or by `time_tokens`
    punctuates: bool = True
    punctuation_switch: bool = False
    itn_switch: bool = False
    context_tokens: int = 0  # room for a prompt and earlier text
    hotword_tokens: int = 0  # room for a list of hotwords; without any, they go into the context
    beam_size: int = 1  # the default


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """What to do with one window. The pipeline asks only for what the abilities allow."""

    language: str | None
    translate: bool = False
    timestamps: bool = True
    punctuation: bool = True
    itn: bool = True  # write numbers, dates and the like in figures
    context: tuple[int, ...] = ()
    hotwords: tuple[str, ...] = ()


class Prompt(NamedTuple):
    tokens: list[int]
    max_new_tokens: int
    no_speech: tuple[int, int] | None = None  # (position, token) whose probability there says that nobody speaks


class Phrase(NamedTuple):
    """Generated tokens `first` up to `stop`, and their seconds within the window, where the model gave them."""

    first: int
    stop: int
    start: float | None = None
    end: float | None = None


class LanguageProbe(NamedTuple):
    """After `prompt`, the logits of `tokens` rank the languages."""

    prompt: list[int]
    tokens: Mapping[str, int]


class AlignmentProbe(NamedTuple):
    """Between `before` and `after`, text tokens make the cross-attention of `heads` follow the speech."""

    before: list[int]
    after: list[int]
    heads: Sequence[tuple[int, int]]  # (layer, head)
    row_samples: int


class Family(Model):
    """A model that listens, and generates tokens."""

    decoder_class: ClassVar[type[Decoder]]
    short_names: ClassVar[Mapping[str, str]] = {}  # to hub ids
    needs_detector: ClassVar[bool] = False  # it must be told the language, so a detector is downloaded with it

    encoder: Encoder
    decoder: Decoder
    abilities: Abilities
    beam_policy: BeamPolicy
    language_probe: LanguageProbe | None = None

    @classmethod
    def published_abilities(cls, short_name: str) -> Abilities:
        """What one of `short_names` can do, known without downloading it."""
        raise NotImplementedError(f"{cls.__name__} has short_names, so it must define published_abilities")

    @abstractmethod
    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt: ...

    @abstractmethod
    def rules(self, timestamps: bool, suppress: tuple[int, ...]) -> TokenRules:
        """`suppress` lists tokens never to generate; -1 stands for the model's own list."""

    @abstractmethod
    def tokenise(self, text: str) -> list[int]:
        """Text tokens only, whatever the text looks like."""

    @abstractmethod
    def spell(self, token: int) -> bytes:
        """A token's UTF-8, which may be part of a character. Empty unless the token is text."""

    def spell_all(self, tokens: Sequence[int]) -> list[bytes]:
        """Each generated token's UTF-8. A family can blank out here what is no text but takes several tokens."""
        return [self.spell(token) for token in tokens]

    def phrases(self, tokens: Sequence[int]) -> list[Phrase]:
        return [Phrase(0, len(tokens))]

    def tidy(self, text: str) -> str:
        """The family's last touches to a phrase or a word. A leading space is to be kept."""
        return text

    def alignment_probe(self, instruction: Instruction) -> AlignmentProbe | None:
        """For a model that times its words by cross-attention."""
        return None

    def time_tokens(self, encoder_output: Tensor, tokens: Sequence[int]) -> list[tuple[float, float]] | None:
        """For a model that times its words from the encoder alone: each text token's start and end in seconds.

        None if the tokens cannot be aligned.
        """
        return None
