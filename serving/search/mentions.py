"""Finding given words in a transcript, with the time of each. Case and punctuation do not count."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from asr import Segment

MAX_PAUSE_SECONDS = 10  # between two words of one mention

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han put no spaces between words, so each character is a term.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u9fff\U00020000-\U0003ffff"
_TERM = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


class Said(NamedTuple):
    """A term, where it was said."""

    term: str
    start: float
    segment: Segment


class Mention(NamedTuple):
    at: float
    segments: list[Segment]  # that it lies in


@lru_cache(2**16)
def terms_of(text: str) -> tuple[str, ...]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return tuple(_TERM.findall("".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in folded)))


def find_mentions(phrase: str, segments: Sequence[Segment]) -> list[Mention]:
    """Return each time that one speaker says the phrase, in order. It may run on from one segment to the next."""
    wanted = terms_of(phrase)
    by_speaker: defaultdict[str | None, list[Said]] = defaultdict(list)
    for segment in segments:
        by_speaker[segment.speaker] += _said_in(segment)
    runs = (
        said[first : first + len(wanted)]
        for said in by_speaker.values()
        for first in range(len(said))
        if (said[first].term,) == wanted[:1]
    )
    mentions = [
        Mention(run[0].start, list(dict.fromkeys(each.segment for each in run)))
        for run in runs
        if tuple(each.term for each in run) == wanted and not _has_long_pause(run)
    ]
    return sorted(mentions, key=lambda mention: mention.at)


def time_of_keyword(query: str, segments: Sequence[Segment], start: float, end: float) -> float:
    """Return when, between these times, the query's rarest word in the transcript is said. Or else `start`."""
    wanted = set(terms_of(query))
    times: defaultdict[str, list[float]] = defaultdict(list)
    for said in (said for segment in segments for said in _said_in(segment) if said.term in wanted):
        times[said.term].append(said.start)
    candidates = [(len(all_), -len(term), at) for term, all_ in times.items() for at in all_ if start <= at < end]
    return min(candidates)[-1] if candidates else start


def _said_in(segment: Segment) -> Iterator[Said]:
    """Yield a segment's terms. Without word times, or once its text is edited, its time is shared out by length."""
    terms = [term for word in segment.text.split() for term in terms_of(word)]
    timed = [Said(term, word.start, segment) for word in segment.words for term in terms_of(word.word)]
    if [each.term for each in timed] == terms:
        yield from timed
        return
    length, before = sum(len(term) + 1 for term in terms), 0
    for term in terms:
        yield Said(term, round(segment.start + (segment.end - segment.start) * before / length, 3), segment)
        before += len(term) + 1


def _has_long_pause(run: Sequence[Said]) -> bool:
    return any(later.segment.start - earlier.segment.end > MAX_PAUSE_SECONDS for earlier, later in pairwise(run))
