"""faster-whisper's `Tokenizer`, for programs that count or choose tokens. Transcribing does not use it."""

import string
from functools import cached_property
from itertools import groupby
from typing import cast

import tokenizers

from asr.core.errors import OptionError
from asr.core.languages import NAMES

_TASKS = ("transcribe", "translate")
_LANGUAGE_CODES = tuple(NAMES)

_UNSPACED_LANGUAGES = ("ja", "lo", "my", "th", "yue", "zh")
_SECONDS_PER_TIMESTAMP = 0.02
_BROKEN_CHARACTER = "\ufffd"
# What Whisper writes around sounds and speakers' names.
_SYMBOLS = (
    *(set(string.punctuation) - set("!$%&',-.?")),
    *"「」『』",
    *(mark * count for mark in "<>()-♪" for count in (2, 3)),
    *(mark * 2 for mark in "[]{}"),
    *("-(", "-[", "('", '("'),
)
_MUSIC_SIGNS = "♩♪♫♬♭♮♯"

Words = tuple[list[str], list[list[int]]]  # the texts, and the tokens of each


class Tokenizer:
    """A model's `hf_tokenizer`, with Whisper's control tokens by name."""

    def __init__(
        self, tokenizer: tokenizers.Tokenizer, multilingual: bool, task: str | None = None, language: str | None = None
    ) -> None:
        if multilingual and task not in _TASKS:
            raise OptionError(f"task must be transcribe or translate, not {task!r}", "task")
        if multilingual and language not in _LANGUAGE_CODES:
            raise OptionError(f"language must be one of {', '.join(_LANGUAGE_CODES)}, not {language!r}", "language")
        self.tokenizer = tokenizer
        self.task = self._control(task) if multilingual else None
        self.language = self._control(language) if multilingual else None
        self.language_code = language if multilingual else "en"
        self.transcribe, self.translate = map(self._control, _TASKS)
        self.sot, self.sot_lm, self.sot_prev = map(self._control, ("startoftranscript", "startoflm", "startofprev"))
        self.eot, self.no_timestamps = map(self._control, ("endoftext", "notimestamps"))
        self.no_speech = self._control("nospeech") or self._control("nocaptions")
        self.timestamp_begin = self.no_timestamps + 1

    @property
    def sot_sequence(self) -> list[int]:
        return [token for token in (self.sot, self.language, self.task) if token is not None]

    @cached_property
    def non_speech_tokens(self) -> tuple[int, ...]:
        """Return the tokens that `suppress_tokens=[-1]` stands for."""
        symbols = [self.encode(space + symbol) for symbol in _SYMBOLS for space in ("", " ")]
        # These are ruled out by their first token, however many they have.
        openings = [" -", " '", *_MUSIC_SIGNS, *(f" {sign}" for sign in _MUSIC_SIGNS)]
        spellings = [*(tokens for tokens in symbols if len(tokens) == 1), *map(self.encode, openings)]
        return tuple(sorted({tokens[0] for tokens in spellings}))

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, tokens: list[int]) -> str:
        return self.tokenizer.decode([token for token in tokens if token < self.eot])

    def decode_with_timestamps(self, tokens: list[int]) -> str:
        return "".join(
            "".join(map(self._timestamp, run)) if is_timestamp else self.tokenizer.decode(list(run))
            for is_timestamp, run in groupby(tokens, lambda token: token >= self.timestamp_begin)
        )

    def split_to_word_tokens(self, tokens: list[int]) -> Words:
        is_unspaced = self.language_code in _UNSPACED_LANGUAGES
        return self.split_tokens_on_unicode(tokens) if is_unspaced else self.split_tokens_on_spaces(tokens)

    def split_tokens_on_unicode(self, tokens: list[int]) -> Words:
        """Cut after each token that does not end in the middle of a character."""
        whole, position, first = self.decode_with_timestamps(tokens), 0, 0
        texts, groups = [], []
        for stop in range(1, len(tokens) + 1):
            text = self.decode_with_timestamps(tokens[first:stop])
            if _BROKEN_CHARACTER not in text or whole.startswith(text, position):
                texts.append(text)
                groups.append(tokens[first:stop])
                position, first = position + len(text), stop
        return texts, groups

    def split_tokens_on_spaces(self, tokens: list[int]) -> Words:
        """Cut before each space, punctuation mark and control token."""
        texts: list[str] = []
        groups: list[list[int]] = []
        for text, group in zip(*self.split_tokens_on_unicode(tokens), strict=True):
            if texts and group[0] < self.eot and text[:1] != " " and text.strip() not in string.punctuation:
                text, group = texts.pop() + text, groups.pop() + group
            texts.append(text)
            groups.append(group)
        return texts, groups

    def _control(self, name: str | None) -> int:
        return cast(int, self.tokenizer.token_to_id(f"<|{name}|>"))  # None if it lacks the token, as in faster-whisper

    def _timestamp(self, token: int) -> str:
        return f"<|{(token - self.timestamp_begin) * _SECONDS_PER_TIMESTAMP:.2f}|>"
