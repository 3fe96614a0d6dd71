"""A list of hotwords, compiled for one model: which tokens spell on towards a phrase, and what a phrase earns.

Phrases are matched as lower-case UTF-8 and not as tokens, so every way to tokenise one counts.
"""

import bisect
import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

FULL_LENGTH = 8  # in letters. A shorter phrase sounds like many other words, and earns only its share of the bonus
WIDE_LETTERS = 3  # what a Chinese character, a kana or a Korean syllable counts for
# In a long list, each phrase is less likely to be said, and some phrase sounds like almost any speech. So for each
# tenfold of its length beyond a short list's, a phrase loses a share of the full bonus.
SHORT_LIST = 10
LOSS_PER_TENFOLD = 0.075
ORDINARY_LOSS_PER_TENFOLD = 0.25  # for a word that the model knows well and would have written unaided
LOSS_PER_DOUBT = 0.1  # and more where the model is unsure, since more phrases then come close to its own words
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
    """A model's text tokens, by their lower-case UTF-8, and which words they show to be ordinary."""

    def __init__(self, token_bytes: Sequence[bytes]) -> None:
        self.pieces = [_lower_piece(piece) for piece in token_bytes]
        self.tokens: dict[bytes, list[int]] = {}
        for token, piece in enumerate(self.pieces):
            if piece:
                self.tokens.setdefault(piece, []).append(token)
        texts = [piece.decode(errors="replace") for piece in token_bytes]
        # A token such as " Kubernetes" shows only a name. Some models have all of their tokens in capitals.
        self.ordinary_words = {lower(text[1:]) for text in texts if text.startswith(" ") and not text.istitle()}
        self._characters = {*lower("".join(texts))}

    def lacks(self, text: str) -> set[str]:
        """Return the text's characters that are in no token, and cannot be put together from single bytes."""
        unknown = {*lower(text)} - self._characters
        return {each for each in unknown if not all(bytes([byte]) in self.tokens for byte in each.encode())}

    def tokens_starting(self, keys: Iterable[bytes]) -> Tensor:
        """Return the tokens with which any of these texts can start."""
        starts = (key[:length] for key in keys for length in range(1, min(len(key), MAX_TOKEN_BYTES) + 1))
        pieces = {*filter(self.tokens.__contains__, starts)}
        return torch.tensor([token for piece in pieces for token in self.tokens[piece]], dtype=torch.int64)


class Phrases:
    """A part of a list, which other lists may share, and the tokens that spell it."""

    def __init__(self, writings: Iterable[str], index: TokenIndex) -> None:
        self._index = index
        self.whole = {key for writing in writings for key in _keys(writing)}
        self._sorted = sorted(self.whole)
        self.spaced_openers = index.tokens_starting(b" " + key for key in self._sorted)
        self.bare_openers = index.tokens_starting(self._sorted)
        self.continuations = functools.lru_cache(CACHED_PREFIXES)(self._find_continuations)

    def begins_with(self, prefix: bytes) -> bool:
        place = bisect.bisect_left(self._sorted, prefix)
        return place < len(self._sorted) and self._sorted[place].startswith(prefix)

    def _find_continuations(self, prefix: bytes) -> Tensor:
        first, stop = (bisect.bisect_left(self._sorted, key) for key in (prefix, prefix + b"\xff"))
        return self._index.tokens_starting(key[len(prefix) :] for key in self._sorted[first:stop])


class Hotwords:
    def __init__(self, parts: Sequence[Phrases], phrase_count: int, index: TokenIndex, full_bonus: float) -> None:
        self.full_bonus = full_bonus
        self._parts = parts
        self._index = index
        self._tenfolds = math.log10(max(1, phrase_count / SHORT_LIST))
        spaced, bare = [part.spaced_openers for part in parts], [part.bare_openers for part in parts]
        self._openers = {True: torch.cat(spaced).unique(), False: torch.cat(spaced + bare).unique()}  # by `in_word`
        self._continuations = functools.lru_cache(CACHED_PREFIXES)(
            lambda prefix: torch.cat([part.continuations(prefix) for part in parts]).unique()
        )

    def next_tokens(self, match: Match) -> Tensor:
        """Return the tokens that go on with one of the match's phrases or, unless it is a trial, begin another."""
        parts = [self._continuations(prefix) for prefix, _ in match.prefixes]
        if not match.is_trial:
            parts.append(self._openers[match.in_word])
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def follow(self, match: Match, token: int, doubt: float = 0.0) -> Match:
        """Return the match after a token. One that is no text ends a word, but a phrase may go on after it.

        `doubt` is the mean surprise of the model's own tokens so far, in nats.
        """
        return self._after(match, self._index.pieces[token], doubt)

    def try_token(self, match: Match, token: int, doubt: float = 0.0) -> Match:
        """Return the match after one of `next_tokens` that the search would not have taken by itself."""
        return self.follow(match, token, doubt)._replace(is_trial=True)

    def finish(self, match: Match, doubt: float = 0.0) -> Match:
        """Return the match at the end of the text."""
        match = self._after(match, b"", doubt)
        return match._replace(prefixes=(), bonus=match.earned)

    def may_catch_up(self, match: Match, nats_behind: float, head_start: float) -> bool:
        """Whether a trial is worth going on with: it is behind by less than its head start, and can still win.

        `nats_behind` counts its own unearned bonus, but not the leader's.
        """
        return nats_behind < min(head_start, self.full_bonus - match.unearned)

    def _after(self, match: Match, piece: bytes, doubt: float) -> Match:
        prefixes, earned, _, in_word, is_trial = match
        for byte in piece or [None]:
            if byte not in _CONTINUATION_BYTES:
                is_inside_word, in_word = in_word and byte in WORD_BYTES, byte in WORD_BYTES
                if not is_inside_word:
                    totals = [before + self._reward(each, doubt) for each, before in prefixes if self._is_phrase(each)]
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

    def _reward(self, phrase: bytes, doubt: float) -> float:
        """Return what a whole phrase earns in a list of this length. It may be negative, and then counts as nothing."""
        is_ordinary = phrase.decode() in self._index.ordinary_words
        loss = (ORDINARY_LOSS_PER_TENFOLD if is_ordinary else LOSS_PER_TENFOLD) + LOSS_PER_DOUBT * doubt
        return self._bonus(phrase) - self._tenfolds * loss * self.full_bonus

    def _is_phrase(self, prefix: bytes) -> bool:
        return any(prefix in part.whole for part in self._parts)

    def _begins_phrase(self, prefix: bytes) -> bool:
        return any(part.begins_with(prefix) for part in self._parts)


def lower(text: str) -> str:
    """Return the text in lower case, with as many characters, and with straight apostrophes."""
    return text.replace("İ", "I").lower().replace("ς", "σ").replace("’", "'")


def _keys(writing: str) -> set[bytes]:
    """A capital that is split over tokens cannot be lowered, so a phrase is also listed with those that it has."""
    return {lower(writing).encode(), writing.encode().lower()}


def _lower_piece(piece: bytes) -> bytes:
    return lower(piece.decode(errors="surrogateescape")).encode(errors="surrogateescape")
