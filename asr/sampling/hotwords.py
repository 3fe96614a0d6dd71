"""A list of hotwords, compiled for one model: which tokens spell on towards a phrase, and what a phrase earns.

Phrases are matched as lower-case UTF-8 and not as tokens, so every way to tokenise one counts.
"""

import bisect
import functools
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

FULL_LENGTH = 8  # in letters. A shorter phrase sounds like many other words, and earns only its share of the bonus
WIDE_LETTERS = 3  # what a Chinese character, a kana or a Korean syllable counts for
MAX_TOKEN_BYTES = 24  # longer tokens are not proposed
CACHED_PREFIXES = 4096

_CONTINUATION_BYTES = range(0x80, 0xC0)
# The first bytes of the letters and digits of scripts that put spaces between words. Beside any other character,
# such as a Chinese one, a phrase may begin and end.
WORD_BYTES = frozenset([*(byte for byte in range(128) if chr(byte).isalnum()), *range(0xC3, 0xE0), 0xE1])
_LETTERS_BY_BYTE = bytes(
    0 if byte in _CONTINUATION_BYTES else WIDE_LETTERS if byte > 0xE2 else 1 for byte in range(256)
)


class Match(NamedTuple):
    """How far one hypothesis has come with the hotwords. Bonuses are in nats."""

    prefixes: tuple[tuple[bytes, float], ...] = ()  # the phrases' starts that it ends in, each with `earned` before it
    earned: float = 0.0  # by whole phrases
    bonus: float = 0.0  # with the share of an unfinished phrase, which is lost again if the text leaves it
    in_word: bool = False
    is_trial: bool = False  # it took a token only for a phrase's sake, and has not yet finished that phrase

    @property
    def unearned(self) -> float:
        return self.bonus - self.earned

    @property
    def is_failed_trial(self) -> bool:
        return self.is_trial and not self.prefixes


class TokenIndex:
    """A model's text tokens, by their lower-case UTF-8."""

    def __init__(self, token_bytes: Sequence[bytes]) -> None:
        self.pieces = [_lower_piece(piece) for piece in token_bytes]
        self.tokens: dict[bytes, list[int]] = {}
        for token, piece in enumerate(self.pieces):
            if piece:
                self.tokens.setdefault(piece, []).append(token)


class Hotwords:
    def __init__(self, phrases: Sequence[str], index: TokenIndex, full_bonus: float) -> None:
        self.full_bonus = full_bonus
        self._index = index
        self._whole = {key for phrase in phrases for key in _keys(phrase)}
        self._sorted = sorted(self._whole)
        openings = {key[:length] for key in self._whole for length in range(1, min(len(key), MAX_TOKEN_BYTES) + 1)}
        spaced = {b" " + opening for opening in openings}
        self._openers = {True: self._tokens_for(spaced), False: self._tokens_for(spaced | openings)}  # by `in_word`
        self._continuations = functools.lru_cache(CACHED_PREFIXES)(self._find_continuations)

    def next_tokens(self, match: Match) -> Tensor:
        """Return the tokens that go on with one of the match's phrases or, unless it is a trial, begin another."""
        parts = [self._continuations(prefix) for prefix, _ in match.prefixes]
        if not match.is_trial:
            parts.append(self._openers[match.in_word])
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def follow(self, match: Match, token: int) -> Match:
        """Return the match after a token. One that is no text ends a word, but a phrase may go on after it."""
        return self._after(match, self._index.pieces[token])

    def try_token(self, match: Match, token: int) -> Match:
        """Return the match after one of `next_tokens` that the search would not have taken by itself."""
        return self.follow(match, token)._replace(is_trial=True)

    def finish(self, match: Match) -> Match:
        """Return the match at the end of the text."""
        match = self._after(match, b"")
        return match._replace(prefixes=(), bonus=match.earned)

    def may_catch_up(self, match: Match, nats_behind: float, head_start: float) -> bool:
        """Whether a trial is worth going on with: it is behind by less than its head start, and can still win.

        `nats_behind` counts its own unearned bonus, but not the leader's.
        """
        return nats_behind < min(head_start, self.full_bonus - match.unearned)

    def _after(self, match: Match, piece: bytes) -> Match:
        prefixes, earned, _, in_word, is_trial = match
        for byte in piece or [None]:
            if byte not in _CONTINUATION_BYTES:
                is_inside_word, in_word = in_word and byte in WORD_BYTES, byte in WORD_BYTES
                if not is_inside_word:
                    totals = [before + self._bonus(prefix) for prefix, before in prefixes if prefix in self._whole]
                    is_trial = is_trial and not totals
                    earned = max([earned, *totals])
                    prefixes += () if is_trial or byte is None else ((b"", earned),)
            if byte is not None and prefixes:
                longer = ((prefix + bytes([byte]), before) for prefix, before in prefixes)
                prefixes = tuple(each for each in longer if self._begins_phrase(each[0]))
        if is_trial and not piece:
            prefixes = ()
        bonus = max([earned, *(before + self._bonus(prefix) for prefix, before in prefixes)])
        return Match(prefixes, earned, bonus, in_word, is_trial)

    def _bonus(self, prefix: bytes) -> float:
        return self.full_bonus * min(1.0, sum(prefix.translate(_LETTERS_BY_BYTE)) / FULL_LENGTH)

    def _begins_phrase(self, prefix: bytes) -> bool:
        place = bisect.bisect_left(self._sorted, prefix)
        return place < len(self._sorted) and self._sorted[place].startswith(prefix)

    def _find_continuations(self, prefix: bytes) -> Tensor:
        first, stop = (bisect.bisect_left(self._sorted, key) for key in (prefix, prefix + b"\xff"))
        rests = {key[len(prefix) : len(prefix) + MAX_TOKEN_BYTES] for key in self._sorted[first:stop]}
        return self._tokens_for({rest[:length] for rest in rests for length in range(1, len(rest) + 1)})

    def _tokens_for(self, pieces: set[bytes]) -> Tensor:
        tokens = sorted(token for piece in pieces for token in self._index.tokens.get(piece, ()))
        return torch.tensor(tokens, dtype=torch.int64)


def lower(text: str) -> str:
    """Return the text in lower case, with as many characters, and with straight apostrophes."""
    return text.replace("İ", "I").lower().replace("ς", "σ").replace("’", "'")


def writings(phrase: str) -> Iterator[str]:
    """Yield the phrase and, for a name in Latin letters, what a model writes that leaves out its accents."""
    yield phrase
    if not phrase.isascii() and not phrase.islower():
        bare = "".join(unicodedata.normalize("NFD", character)[0] for character in lower(phrase))
        if bare.isascii():
            yield bare


def _keys(phrase: str) -> set[bytes]:
    """A capital that is split over tokens cannot be lowered, so the phrase is also listed with those that it has."""
    return {lower(writing).encode() for writing in writings(phrase)} | {phrase.encode().lower()}


def _lower_piece(piece: bytes) -> bytes:
    return lower(piece.decode(errors="surrogateescape")).encode(errors="surrogateescape")
