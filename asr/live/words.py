"""Taking segments apart into one for each word, and putting those together again."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import geometric_mean

from asr.core.results import Segment
from asr.text.sentences import ends_sentence

LONGEST_SEGMENT_SECONDS = 20.0
SEGMENT_PAUSE_SECONDS = 1.0


def split_into_words(segment: Segment, offset_seconds: float) -> Iterator[Segment]:
    """Yield a segment for each word, that much later. A segment with no word times stays whole."""
    if not segment.words:
        yield retimed(segment, segment.start + offset_seconds, segment.end + offset_seconds)
        return
    tokens, owed_bytes = deque(segment.token_logprobs), 0
    for word in segment.words:
        own = []
        owed_bytes += len(word.word.strip().encode())
        while tokens and (owed_bytes > 0 or word is segment.words[-1]):
            own.append(tokens.popleft())
            owed_bytes -= len(own[-1][0].strip())
        alone = replace(
            segment, text=word.word, words=(word,), tokens=(), token_logprobs=tuple(own), confidence=word.probability
        )
        yield retimed(alone, word.start + offset_seconds, word.end + offset_seconds)


def retimed(word: Segment, start: float, end: float) -> Segment:
    start, end = round(start, 3), round(end, 3)
    return replace(word, start=start, end=end, words=tuple(replace(each, start=start, end=end) for each in word.words))


def joined(words: Sequence[Segment]) -> Segment:
    """Return one segment, with the figures of the decode that gave its last word."""
    tokens = tuple(token for word in words for token in word.token_logprobs)
    return replace(
        words[-1],
        start=words[0].start,
        text="".join(word.text for word in words),
        words=tuple(each for word in words for each in word.words),
        tokens=tuple(token for word in words for token in word.tokens),
        token_logprobs=tokens,
        confidence=geometric_mean(max(word.confidence, 1e-9) for word in words),
    )


def sentences(words: Sequence[Segment]) -> Iterator[Segment]:
    """Yield the words joined up to each sentence's end or long pause."""
    first = 0
    for stop, word in enumerate(words, 1):
        is_long = word.end - words[first].start >= LONGEST_SEGMENT_SECONDS
        if stop == len(words) or is_long or not word.words or _must_part(word, words[stop]):
            yield joined(words[first:stop])
            first = stop


def _must_part(word: Segment, following: Segment) -> bool:
    is_paused = following.start - word.end >= SEGMENT_PAUSE_SECONDS
    return is_paused or following.language != word.language or ends_sentence(word.text, following.text)
