"""What to do with one recording. Every front door builds one of these."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from asr.core.checks import check_fields, check_range
from asr.core.errors import OptionError
from asr.core.languages import parse_language

MAX_BEAMS = 16
MAX_HINT_CHARACTERS = 100_000
MAX_HOTWORDS = 20_000
MAX_HOTWORD_CHARACTERS = 1_000_000  # of all together
MAX_PHRASES = 1000  # to redact
MAX_PHRASE_CHARACTERS = 200
MAX_SECONDS = 10**7
MAX_SPEAKERS = 100
MAX_NAME_CHARACTERS = 100
SPEAKER_COUNTS = ("speakers", "min_speakers", "max_speakers")
REDACTED_KINDS = ("names", "numbers", "places", "organisations")

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_RANGES = {
    "start": (0, MAX_SECONDS),
    "audio_track": (0, 999),
    **dict.fromkeys(SPEAKER_COUNTS, (1, MAX_SPEAKERS)),
    "hotword_weight": (0, 10),
    "temperature": (0, 2),
    "best_of": (1, MAX_BEAMS),
    "seed": (-(2**63), 2**63 - 1),
    "top_k": (-1, 10**6),
    "min_p": (0, 1),
    "max_tokens": (1, 10**6),
    "beam_size": (1, MAX_BEAMS),
    "length_penalty": (-2, 2),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
    "fallback_step": (0.05, 1),
    "compression_ratio_threshold": (0, 1000),
    "logprob_threshold": (-1000, 0),
    "no_speech_threshold": (0, 1),
}
_POSITIVE_UP_TO = {"end": MAX_SECONDS, "top_p": 1, "patience": 10, "repetition_penalty": 10}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Transcription options.

    Parameters
    ----------
    language
        A code, name or tag, such as de, German or zh-TW. The default is to detect it.
    languages
        Detect only among these languages.
    language_per_window
        Detect the language again after every pause, for recordings that change language often.
    task
        translate writes English, whatever is spoken, unless to_language names another.
    to_language
        Translate into this language. Whisper writes only English; Canary also turns English into 24 others.
    prompt
        Text that shows the spelling and style wanted. It holds for the whole recording.
    hotwords
        Names and terms that are likely to be said.
    hotword_weight
        How strongly hotwords are favoured. Above 1 finds more of them, and risks writing some that were not said.
    punctuation
        Write punctuation and capitals, where the model has a switch for it.
    itn
        Write numbers in figures. Whisper always does.
    verbatim
        Leave the text as the model wrote it, with its fillers and its numbers in words.
    timestamps
        Let the model time its phrases. Without that, segments are timed by the pauses.
    word_timestamps
        Time every word.
    vad
        Leave out the stretches in which voice activity detection finds no speech. The checks run either way.
    start
        Begin at this second. Times stay on the recording's own clock.
    end
        Stop at this second.
    audio_track
        Which audio track to read, counting from 0. The default is every track that is not another version of one.
    split_channels
        Treat each channel as one speaker.
    channel_names
        The speakers' names, in channel order. This implies split_channels.
    diarize
        Tell speakers apart by their voices, within each channel. The next four imply it.
    speakers
        How many people speak. The default is to find out.
    min_speakers
        The fewest speakers to find.
    max_speakers
        The most speakers to find.
    known_speakers
        NAME=CLIP, where CLIP is a file with a few seconds of that person. A voice that matches gets the name.
    redact
        Remove names, numbers, places or organisations from English text, which then comes only at the recording's end.
    redact_phrases
        Remove these words and phrases, in any language.
    temperature
        0 takes the likeliest tokens; above 0, tokens are sampled.
    best_of
        With a temperature, draw this many candidates and keep the best.
    seed
        Makes sampling repeatable.
    top_k
        Sample among this many tokens. 0 is no limit.
    top_p
        Sample among the likeliest tokens that make up this much probability.
    min_p
        Sample among the tokens at least this likely, relative to the likeliest.
    max_tokens
        The most tokens for one window.
    beam_size
        Beams to search at temperature 0. The default is the model family's: 1 for Whisper.
    patience
        Go on until this many times beam_size hypotheses have ended.
    length_penalty
        The exponent of the length by which hypotheses are ranked. The default is the model family's rule.
    repetition_penalty
        Divides the logits of tokens that have been generated before. The default is the model family's.
    presence_penalty
        Subtracted from the logits of tokens that have been generated before.
    frequency_penalty
        Subtracted from a token's logit for each time that it has been generated.
    suppress_tokens
        Token ids never to generate. -1 stands for the model's own list of non-speech symbols.
    condition_on_previous_text
        Show each window the text before it. The windows of a recording then run one after the other.
    fallback_step
        How far each retry of a failed window raises the temperature, up to 1. None turns these retries off.
    compression_ratio_threshold
        Text that compresses better than this is checked for a loop.
    logprob_threshold
        A window with a lower mean log-probability is retried.
    no_speech_threshold
        Text over weak voice activity is dropped when the model's probability of no speech is above this.
    """

    language: str | None = None
    languages: tuple[str, ...] = ()
    language_per_window: bool = False
    task: Literal["transcribe", "translate"] = "transcribe"
    to_language: str | None = None
    prompt: str | None = None
    hotwords: tuple[str, ...] = ()
    hotword_weight: float = 1.0
    punctuation: bool = True
    itn: bool = True
    verbatim: bool = False
    timestamps: bool = True
    word_timestamps: bool = False

    vad: bool = True
    start: float = 0.0
    end: float | None = None
    audio_track: int | None = None
    split_channels: bool = False
    channel_names: tuple[str, ...] = ()
    diarize: bool = False
    speakers: int | None = None
    min_speakers: int | None = None
    max_speakers: int | None = None
    known_speakers: tuple[str, ...] = ()
    redact: tuple[str, ...] = ()
    redact_phrases: tuple[str, ...] = ()

    temperature: float = 0.0
    best_of: int = 1
    seed: int | None = None
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    max_tokens: int | None = None
    beam_size: int | None = None
    patience: float = 1.0
    length_penalty: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    suppress_tokens: tuple[int, ...] = (-1,)
    condition_on_previous_text: bool = False

    fallback_step: float | None = 0.2
    compression_ratio_threshold: float | None = 2.4
    logprob_threshold: float | None = -1.0
    no_speech_threshold: float | None = 0.6

    def __post_init__(self) -> None:
        self._normalise()
        check_fields(self)
        for name, (low, high) in _RANGES.items():
            check_range(name, getattr(self, name), low, high)
        for name, high in _POSITIVE_UP_TO.items():
            check_range(name, getattr(self, name), 0, high, above=True)
        if len(self.prompt or "") > MAX_HINT_CHARACTERS:
            raise OptionError(f"prompt may have at most {MAX_HINT_CHARACTERS:,} characters", "prompt")
        if len(self.hotwords) > MAX_HOTWORDS or sum(map(len, self.hotwords)) > MAX_HOTWORD_CHARACTERS:
            limit = f"{MAX_HOTWORDS:,} phrases, of {MAX_HOTWORD_CHARACTERS:,} characters in all"
            raise OptionError(f"hotwords may have at most {limit}", "hotwords")
        for language in filter(None, (self.language, *self.languages)):
            parse_language(language)
        if self.to_language:
            parse_language(self.to_language, "to_language")
        if self.language and self.language_per_window:
            raise OptionError("language_per_window detects the language, so leave out language", "language")
        if self.language and self.languages:
            raise OptionError("give either language, or languages to detect among, not both", "languages")
        if self.end is not None and self.end <= self.start:
            raise OptionError(f"end ({self.end} s) must come after start ({self.start} s)", "end")
        if self.temperature and (self.beam_size or 1) > 1:
            raise OptionError("beam search needs temperature 0; to sample several candidates, use best_of", "beam_size")
        self._check_speakers()
        self._check_redaction()

    @property
    def target_language(self) -> str | None:
        """The code of the language to translate into. None for a transcription."""
        if not self.to_language:
            return "en" if self.task == "translate" else None
        code = parse_language(self.to_language).code
        is_spoken = self.language and parse_language(self.language).code == code
        return None if is_spoken and self.task == "transcribe" else code

    @property
    def speaker_range(self) -> tuple[int, int]:
        """The fewest and the most speakers in a channel."""
        return self.speakers or self.min_speakers or 1, self.speakers or self.max_speakers or MAX_SPEAKERS

    @property
    def redacts(self) -> bool:
        return bool(self.redact or self.redact_phrases)

    @property
    def redacts_entities(self) -> bool:
        """Whether redaction needs the classifier."""
        return any(kind != "numbers" for kind in self.redact)

    def _check_redaction(self) -> None:
        """No message quotes a value, which may be the very thing that is to be removed."""
        if not {*self.redact} <= {*REDACTED_KINDS}:
            message = f"redact takes {', '.join(REDACTED_KINDS)}; give your own words as redact_phrases"
            raise OptionError(message, "redact")
        phrases = self.redact_phrases
        if len(phrases) > MAX_PHRASES or any(len(phrase) > MAX_PHRASE_CHARACTERS for phrase in phrases):
            limit = f"{MAX_PHRASES:,} phrases, of {MAX_PHRASE_CHARACTERS} characters each"
            raise OptionError(f"redact_phrases may have at most {limit}", "redact_phrases")
        if not all(any(map(str.isalnum, phrase)) for phrase in phrases):
            raise OptionError("each of redact_phrases must have a letter or a digit", "redact_phrases")

    def _check_speakers(self) -> None:
        if self.speakers and (self.min_speakers or self.max_speakers):
            raise OptionError("give either speakers, or min_speakers and max_speakers, not both", "speakers")
        if self.speaker_range[0] > self.speaker_range[1]:
            raise OptionError("min_speakers must not be above max_speakers", "min_speakers")
        names = [split_known_speaker(each)[0] for each in self.known_speakers]
        if len(names) > MAX_SPEAKERS:
            raise OptionError(f"there may be at most {MAX_SPEAKERS} known_speakers", "known_speakers")
        for index, name in enumerate(names):
            if name in (*names[:index], *self.channel_names):
                raise OptionError(f"{name!r} names more than one known speaker or channel", "known_speakers")

    def _normalise(self) -> None:
        """Take a list as any sequence, whose items stay whole, or as one text with commas."""
        for name in ("languages", "hotwords", "channel_names", "suppress_tokens", "redact", "redact_phrases"):
            value = getattr(self, name)
            items = split_at_commas(value) if isinstance(value, str) else value
            if isinstance(items, list | tuple):
                stripped = (item.strip() if isinstance(item, str) else item for item in items)
                object.__setattr__(self, name, tuple(item for item in stripped if item != ""))
        if isinstance(self.languages, tuple) and all(isinstance(item, str) for item in self.languages):
            object.__setattr__(self, "languages", tuple(split_at_commas(",".join(self.languages))))
        if isinstance(self.redact, tuple) and all(isinstance(item, str) for item in self.redact):
            kinds = split_at_commas(",".join(self.redact).lower().replace("organizations", "organisations"))
            object.__setattr__(self, "redact", tuple(sorted({*kinds})))
        if isinstance(self.language, str) and self.language.strip().lower() in ("", "auto"):
            object.__setattr__(self, "language", None)
        if self.channel_names:
            object.__setattr__(self, "split_channels", True)
        known: object = self.known_speakers
        if isinstance(known, Mapping):
            if any("=" in str(name) or not isinstance(clip, str | os.PathLike) for name, clip in known.items()):
                raise OptionError("known_speakers maps names without = to the paths of files", "known_speakers")
            known = [f"{name}={os.fspath(clip)}" for name, clip in known.items()]
        if isinstance(known, str | list):
            object.__setattr__(self, "known_speakers", (known,) if isinstance(known, str) else tuple(known))
        if self.known_speakers or any(getattr(self, name) for name in SPEAKER_COUNTS):
            object.__setattr__(self, "diarize", True)


def split_known_speaker(text: str) -> tuple[str, str]:
    """Return the two parts of NAME=CLIP."""
    name, _, clip = (part.strip() for part in text.partition("="))
    if not (clip and 0 < len(name) <= MAX_NAME_CHARACTERS and not _CONTROL.search(name)):
        message = f"a known speaker is NAME=CLIP, with a name of one line and up to {MAX_NAME_CHARACTERS} characters"
        raise OptionError(f"{message}, not {text[:60]!r}", "known_speakers")
    return name, clip


def split_at_commas(text: str) -> list[str]:
    """Return a list's items. A semicolon or a line's end parts them too, since the text may be a file's."""
    return [part.strip() for part in re.split("[,，、;；\r\n\ufeff]", text) if part.strip()]
