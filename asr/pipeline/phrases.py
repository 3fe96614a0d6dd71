"""Phrases from tokens that come with their own times."""

from collections.abc import Sequence
from itertools import pairwise

from asr.contract.family import Phrase
from asr.text.sentences import ends_sentence

PAUSE_SECONDS = 0.8  # ends a phrase, so that speech which the model skipped lies between phrases and shows as a gap
LONG_PHRASE_SECONDS = 12.0  # after this, a comma will do


def timed_phrases(token_bytes: Sequence[bytes], times: Sequence[tuple[float, float]]) -> list[Phrase]:
    """Split tokens at the ends of sentences and at pauses. Punctuation takes no time, wherever it was emitted."""
    word_starts = [index for index, piece in enumerate(token_bytes) if index == 0 or piece.startswith(b" ")]
    phrases: list[Phrase] = []
    previous_word = ""
    for first, stop in pairwise([*word_starts, len(token_bytes)]):
        word = b"".join(token_bytes[first:stop]).decode(errors="ignore")
        spoken = [index for index in range(first, stop) if _is_spoken(token_bytes[index])]
        start, end = (times[spoken[0]][0], times[spoken[-1]][1]) if spoken else (None, None)
        if not phrases or _begins_phrase(phrases[-1], previous_word, word, start):
            phrases.append(Phrase(first, stop, start, end))
        else:
            last = phrases[-1]
            phrases[-1] = Phrase(last.first, stop, start if last.start is None else last.start, end or last.end)
        previous_word = word
    return phrases


def _is_spoken(piece: bytes) -> bool:
    return any(character.isalnum() or character == "\ufffd" for character in piece.decode(errors="replace"))


def _begins_phrase(last: Phrase, previous_word: str, word: str, start: float | None) -> bool:
    if start is None or last.start is None or last.end is None:
        return False
    ends_clause = previous_word.endswith((",", ";", ":")) and start - last.start >= LONG_PHRASE_SECONDS
    return start - last.end >= PAUSE_SECONDS or ends_clause or ends_sentence(previous_word, word)
