"""Joining two windows that overlap, so that no word is lost or doubled and no sentence is broken at the cut.

The later window has heard across the cut. So the earlier one's text runs up to the last word that both have, and the
later one supplies that word's punctuation and everything after it.
"""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from statistics import fmean
from typing import NamedTuple

from asr.audio.window import MAYBE_SPEECH, Window
from asr.pipeline.plan import Plan
from asr.pipeline.segments import Draft
from asr.pipeline.word_times import time_words
from asr.pipeline.words import TokenWord
from asr.text.words import letters_of

log = logging.getLogger("sayso.checks")

COMPARED_WORDS = 20
OPEN_SECONDS = 2.0  # segments that end this near to the end of a window's speech wait for the next window
MOST_REPLACED_WORDS = 2  # at the earlier window's end, where the cut may have spoilt them
SHORTEST_MATCH_LETTERS = 4
LEAST_RESEMBLANCE = 0.6  # the share of letters in common
DOUBTFUL_LOGPROB = -1.0
FASTEST_WORDS_PER_SECOND = 6.0
SLACK_SECONDS = 0.3  # between two windows' times for one token

_TRAILING_PUNCTUATION = re.compile(r"\W*$")

Times = tuple[float, float]  # a word's start and end, on the recording's clock


class Seam(NamedTuple):
    replaced_words: int = 0  # at the end of the earlier window
    repeated_words: int = 0  # at the start of the later one
    shared_word: TokenWord | None = None  # the later window's version of the last word that both have


def split_off_open_end(drafts: Sequence[Draft], window: Window) -> tuple[list[Draft], list[Draft]]:
    """Return the drafts that are final, and those that the next window may still change."""
    if not (window.is_continued and drafts):
        return list(drafts), []
    final_count = sum(draft.end < drafts[-1].end - OPEN_SECONDS for draft in drafts)
    return list(drafts[:final_count]), list(drafts[final_count:])


async def find_seam(plan: Plan, open_end: Sequence[Draft], drafts: Sequence[Draft], window: Window) -> Seam:
    """Match the words at the earlier window's end with those at the start of `window`, or else go by their times."""
    if not (open_end and drafts) or open_end[-1].end < window.start:  # one of the two has no text for the overlap
        return Seam()
    ending, opening = _words(open_end)[-COMPARED_WORDS:], _words(drafts)[:COMPARED_WORDS]
    most_words = 1 + FASTEST_WORDS_PER_SECOND * window.speech_seconds(0, window.lead_in_seconds, MAYBE_SPEECH)
    matches = _matches(ending, opening)
    if len(matches) == 1 and matches[0].repeated_words + matches[0].replaced_words <= most_words:
        seam, method = matches[0], "text"
    else:
        count, method = await _count_lead_in_words(plan, drafts), "time"
        near = [match for match in matches if abs(match.repeated_words + match.replaced_words - count) <= 1]
        if len(near) == 1:
            seam = near[0]
        elif all(draft.attempt.hypothesis.times for draft in (*open_end, *drafts)):
            seam = _seam_by_token_times(await _word_times(plan, open_end), await _word_times(plan, drafts), count)
        else:
            seam = _seam_without_match(ending, opening[:count])
    cut = window.start + window.lead_in_seconds
    log.debug(
        "%.1f s: joined by %s; %d words repeated, %d replaced", cut, method, seam.repeated_words, seam.replaced_words
    )
    return seam


def join_end(open_end: Sequence[Draft], seam: Seam) -> list[Draft]:
    """Return the earlier window's last drafts as the seam leaves them."""
    drafts = _slice_words(open_end, 0, len(_words(open_end)) - seam.replaced_words)
    if drafts and seam.shared_word:
        *words, last = drafts[-1].words
        drafts[-1] = replace(drafts[-1], words=[*words, _with_punctuation_of(seam.shared_word, last)])
    return drafts


def join_start(drafts: Sequence[Draft], seam: Seam, window: Window) -> list[Draft]:
    """Return the later window's drafts without the words that the earlier one has."""
    kept = _slice_words(drafts, seam.repeated_words, len(_words(drafts)))
    if kept and window.lead_in_frames and not seam.replaced_words:
        start, _ = window.speech_within(window.lead_in_seconds, kept[0].end - window.start)
        kept[0] = replace(kept[0], start=min(max(kept[0].start, window.start + start), kept[0].end))
    return kept


def _matches(ending: Sequence[TokenWord], opening: Sequence[TokenWord]) -> list[Seam]:
    """Return each way in which a run of words near the end of `ending` comes again in `opening`."""
    earlier, later = [letters_of(word.text) for word in ending], [letters_of(word.text) for word in opening]
    by_offset: dict[int, Seam] = {}
    for replaced in range(min(MOST_REPLACED_WORDS + 1, len(earlier))):
        last = len(earlier) - 1 - replaced
        for index in range(len(later)):
            run = 0
            while run <= min(last, index) and earlier[last - run] == later[index - run]:
                run += 1
            letters = len("".join(later[index - run + 1 : index + 1]).encode())
            is_telling = letters >= SHORTEST_MATCH_LETTERS and (run > 1 or not replaced)
            if is_telling:
                by_offset.setdefault(index + replaced, Seam(replaced, index + 1, opening[index]))
    return list(by_offset.values())


def _seam_by_token_times(earlier: Sequence[Times], later: Sequence[Times], lead_in_words: int) -> Seam:
    """Keep one window's words for each moment, since the two may spell it differently: "397" and "three nine seven".

    A transducer writes a token where it hears it, so its times need no second sign.
    """
    heard_until = earlier[-1][1]
    repeated = sum(start < heard_until and end < heard_until + SLACK_SECONDS for start, end in later[:lead_in_words])
    resumes_at = later[repeated][0] if repeated < len(later) else math.inf
    replaced = sum(start > resumes_at - SLACK_SECONDS and fmean((start, end)) > resumes_at for start, end in earlier)
    return Seam(replaced, repeated)


async def _word_times(plan: Plan, drafts: Sequence[Draft]) -> list[Times]:
    """Return the times of a transducer's words on the recording's clock, whether or not they have been aligned."""
    times: list[Times] = []
    for draft in drafts:
        aligned, offset = [word.times for word in draft.words if word.times], draft.attempt.window.start
        own = None if aligned else await time_words(plan, draft.attempt, draft.words)
        times += aligned or [(offset + start, offset + end) for start, end in own or ()]
    return times


def _seam_without_match(ending: Sequence[TokenWord], timed_in_lead_in: Sequence[TokenWord]) -> Seam:
    """Drop the words that are timed in the lead-in, on a second sign: they resemble the ending, or are doubtful.

    Alignment alone would lose words, since it stretches them back over a lead-in that the model has left out.
    """
    count = len(timed_in_lead_in)
    if not count:
        return Seam()
    earlier, later = ("".join(letters_of(word.text) for word in words) for words in (ending[-count:], timed_in_lead_in))
    if SequenceMatcher(None, earlier, later).ratio() >= LEAST_RESEMBLANCE:
        return Seam(0, count, timed_in_lead_in[-1])
    mean_logprob = fmean(token.logprob for word in timed_in_lead_in for token in word.spoken)
    return Seam(0, count) if mean_logprob < DOUBTFUL_LOGPROB else Seam()


async def _count_lead_in_words(plan: Plan, drafts: Sequence[Draft]) -> int:
    attempt = drafts[0].attempt
    window, words = attempt.window, _words([draft for draft in drafts if draft.attempt is attempt])
    cut, count = window.lead_in_seconds, 0
    aligned = [(word.times[0] - window.start, word.times[1] - window.start) for word in words if word.times]
    times = await time_words(plan, attempt, words) if plan.has_own_times and not plan.router else aligned
    for index, (start, end) in enumerate(times or ()):
        before, after = window.speech_seconds(start, min(end, cut)), window.speech_seconds(max(start, cut), end)
        # A lead-in that the model left out is aligned with its first word.
        if start >= cut or after > (0.15 if index == 0 else before):
            break
        count += 1
    return count


def _with_punctuation_of(source: TokenWord, word: TokenWord) -> TokenWord:
    ending = source.text[len(_TRAILING_PUNCTUATION.sub("", source.text)) :]
    tokens = word.tokens[: word.tokens.index(word.spoken[-1]) + 1]
    tokens += source.tokens[source.tokens.index(source.spoken[-1]) + 1 :]
    return replace(word, text=_TRAILING_PUNCTUATION.sub("", word.text) + ending, tokens=tokens)


def _slice_words(drafts: Sequence[Draft], first: int, stop: int) -> list[Draft]:
    kept, position = [], 0
    for draft in drafts:
        if words := draft.words[max(0, first - position) : max(0, stop - position)]:
            kept.append(replace(draft, words=words))
        position += len(draft.words)
    return kept


def _words(drafts: Sequence[Draft]) -> list[TokenWord]:
    return [word for draft in drafts for word in draft.words]
