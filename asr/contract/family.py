"""A model as the pipeline sees it: prompts, tokens and text."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from torch import Tensor

from asr.contract.model import Model
from asr.contract.network import Decoder, Encoder, Transducer
from asr.contract.thresholds import Thresholds
from asr.layers.checkpoint import Checkpoint
from asr.sampling.params import BeamPolicy, TokenRules


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    languages: tuple[str, ...]
    transcribes: bool = True  # false for a model that only tells the language
    needs_language: bool = False  # its prompt names one, so one must be given or detected
    takes_language: bool = True  # false if a given language changes nothing
    default_language: str | None = None  # what a fine-tune is configured for. It is used unless another is given
    chinese_script: str | None = None  # Hans or Hant, for a model that writes either at random
    translates: bool = False  # from each of its languages into English
    translates_english_to: tuple[str, ...] = ()
    only_translates: bool = False  # a fine-tune that is configured for that task
    timestamps: bool = False  # it generates time tokens
    word_times: bool = False  # by `alignment_probe`, by `time_tokens`, or with its tokens
    punctuates: bool = True
    punctuation_switch: bool = False
    writes_figures: bool = False  # and not numbers in words, which the pipeline would turn into figures
    itn_switch: bool = False
    context_tokens: int = 0  # room for a prompt and earlier text
    hotword_tokens: int = 0  # room in its prompt for hotwords, if it was trained with them. The search has all
    searches: bool = True  # with beams, by sampling and with penalties. If not, it is always greedy
    beam_size: int = 1  # the default

    def can_translate(self, language: str | None, target: str) -> bool:
        """Whether it translates this language into the target. None is a language that is yet to be detected."""
        if target == "en":
            return self.translates and language in (None, *self.languages)
        return target in self.translates_english_to and language in (None, "en", target)


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """What to do with one window. The pipeline asks only for what the capabilities allow."""

    language: str | None
    to_language: str | None = None  # of a translation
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
    row_samples: int | None = None  # if it can tell the language of an utterance from that utterance's rows alone


class TimestampProbe(NamedTuple):
    """After `prompt`, the model chooses between opening with one of `timestamps` and writing none."""

    prompt: list[int]
    timestamps: range
    no_timestamps: int


class AlignmentProbe(NamedTuple):
    """Between `before` and `after`, text tokens make the cross-attention of `heads` follow the speech."""

    before: list[int]
    after: list[int]
    heads: Sequence[tuple[int, int]]  # (layer, head)
    row_samples: int


class Family(Model):
    """A model that listens, and writes tokens. It is a `DecoderFamily` or a `TransducerFamily`."""

    decoder_class: ClassVar[type[Decoder | Transducer]]
    short_names: ClassVar[Mapping[str, str]] = {}  # to hub ids
    needs_detector: ClassVar[bool] = False  # it cannot tell the language, so a detector is loaded with it

    encoder: Encoder
    decoder: Decoder | Transducer
    capabilities: Capabilities
    beam_policy: BeamPolicy | None = None  # if it searches
    language_probe: LanguageProbe | None = None
    timestamp_probe: TimestampProbe | None = None  # if training may have taken its timestamps away
    thresholds = Thresholds()

    @classmethod
    def published_capabilities(cls, short_name: str) -> Capabilities:
        """Return what one of `short_names` can do, without downloading it."""
        raise NotImplementedError(f"{cls.__name__} has short_names, so it must define published_capabilities")

    @classmethod
    def uses_detector(cls, checkpoint: Checkpoint) -> bool:
        """Whether the default detector is loaded beside it, to tell the language or to find where that changes."""
        return cls.needs_detector

    @abstractmethod
    def rules(self, timestamps: bool, suppress: tuple[int, ...]) -> TokenRules:
        """Return the token rules. `suppress` lists tokens never to generate; -1 stands for the model's own list."""

    @abstractmethod
    def tokenise(self, text: str) -> list[int]:
        """Return text tokens only, whatever the text looks like."""

    @abstractmethod
    def token_bytes(self, token: int) -> bytes:
        """Return a token's UTF-8, which may be part of a character. Empty unless the token is text."""

    def all_token_bytes(self, tokens: Sequence[int]) -> list[bytes]:
        """Return each generated token's UTF-8. A family can blank out what is no text but takes several tokens."""
        return [self.token_bytes(token) for token in tokens]

    def written_language(self, tokens: Sequence[int]) -> str | None:
        """Return the language that generated tokens name, for a model that names one when it is told none."""
        return None

    def phrases(self, tokens: Sequence[int]) -> list[Phrase]:
        return [Phrase(0, len(tokens))]

    def postprocess_text(self, text: str) -> str:
        """Return a phrase or a word with the family's last touches. A leading space is to be kept."""
        return text

    def alignment_probe(self, instruction: Instruction) -> AlignmentProbe | None:
        """Return how to time words by cross-attention, if the model can."""
        return None

    def time_tokens(self, encoder_output: Tensor, tokens: Sequence[int]) -> list[tuple[float, float]] | None:
        """Return each text token's start and end in seconds, for a model that times words from its encoder's output.

        None if the tokens cannot be aligned.
        """
        return None


class DecoderFamily(Family):
    """A transformer decoder continues a prompt, over the paged KV cache."""

    decoder: Decoder
    beam_policy: BeamPolicy

    @abstractmethod
    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt: ...


class TransducerFamily(Family):
    """A transducer walks along the encoder's rows. It takes no prompt, and its tokens come with their times."""

    decoder: Transducer
    unknown_token: int | None = None  # what it emits for a symbol that its vocabulary lacks
