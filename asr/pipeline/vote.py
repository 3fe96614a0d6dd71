"""Several models' words for one window, as one text: what most agree on, weighed by their confidence."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise
from statistics import fmean

from asr.pipeline.segments import Draft
from asr.pipeline.words import TokenWord, respelled
from asr.text.sentences import ends_sentence
from asr.text.words import capitalised, letters_of, spoken_part

NOTHING_CONFIDENCE = 0.9  # of a voter that has no word where another has

Words = Sequence[TokenWord]


def words_of(drafts: Sequence[Draft]) -> list[TokenWord]:
    return [word for draft in drafts for word in draft.words]


def agree(first: Sequence[Draft], second: Sequence[Draft]) -> bool:
    return _letters(words_of(first)) == _letters(words_of(second))


def vote(heard: Sequence[Sequence[Draft]]) -> list[Draft]:
    """Return the first voter's drafts, with the winning words wherever the voters differ. Those are marked unsure."""
    first, *others = (words_of(drafts) for drafts in heard)
    others = others or [first]
    partners = [_partners(first, words) for words in others]
    shared = [(index, *(each[index] for each in partners)) for index in sorted(set.intersection(*map(set, partners)))]
    replacements = [[word] for word in first]
    for (start, stop), *spans in _disputes([first, *others], shared):
        candidates = [first[start:stop], *(words[slice(*span)] for words, span in zip(others, spans, strict=True))]
        winner = _winner(candidates)
        if winner is not candidates[0]:
            winner = _replace(replacements, first, start, stop, winner)
        # Where a word may be missing, its neighbour is marked.
        for word in winner or replacements[max(0, start - 1)][-1:]:
            word.is_unsure = True
    kept, model = iter(replacements), "+".join(drafts[0].model for drafts in heard if drafts)
    voted = [
        replace(draft, words=[word for _ in draft.words for word in next(kept)], model=model) for draft in heard[0]
    ]
    return [draft.as_its_words() for draft in voted if draft.words]


def _disputes(voters: Sequence[Words], shared: Sequence[tuple[int, ...]]) -> Iterator[list[tuple[int, int]]]:
    """Yield each voter's span of words between two that all have, where the spans are not all spelled alike."""
    for before, after in pairwise([(-1,) * len(voters), *shared, tuple(map(len, voters))]):
        spans = [(last + 1, following) for last, following in zip(before, after, strict=True)]
        lengths = {stop - start for start, stop in spans}
        word_by_word = [[(start + step, start + step + 1) for start, _ in spans] for step in range(max(lengths))]
        for each in word_by_word if len(lengths) == 1 else [spans]:
            if len({_letters(words[start:stop]) for words, (start, stop) in zip(voters, each, strict=True)}) > 1:
                yield each


def _partners(first: Words, other: Words) -> dict[int, int]:
    first_keys, other_keys = ([letters_of(word.text) for word in words] for words in (first, other))
    blocks = SequenceMatcher(None, first_keys, other_keys, autojunk=False).get_matching_blocks()
    return {own + step: theirs + step for own, theirs, size in blocks for step in range(size)}


def _winner(candidates: Sequence[Words]) -> Words:
    """Return the candidate that is nearest to the others, so that two who nearly agree also outvote the third."""
    texts = [_letters(words) for words in candidates]
    weights = [_confidence(words) for words in candidates]
    risks = [
        sum(weight * _distance(text, other) for weight, other in zip(weights, texts, strict=True)) for text in texts
    ]
    return candidates[risks.index(min(risks))]


def _confidence(words: Words) -> float:
    logprobs = [token.logprob for word in words for token in word.spoken]
    return math.exp(fmean(logprobs)) if logprobs else NOTHING_CONFIDENCE


def _distance(text: str, other: str) -> float:
    """Half is for being different at all, and half for how much."""
    likeness = SequenceMatcher(None, min(text, other), max(text, other), autojunk=False).ratio()
    return 0.0 if text == other else 1 - likeness / 2


def _letters(words: Words) -> str:
    return letters_of("".join(word.text for word in words))


def _replace(replacements: list[list[TokenWord]], first: Words, start: int, stop: int, winner: Words) -> Words:
    """Put the winner in the place of the first voter's words, in their time and with their sentence's punctuation."""
    earliest = first[start - 1].times if start else None
    latest = first[stop].times if stop < len(first) else None
    words = [_between(word, earliest[1] if earliest else 0, latest[0] if latest else math.inf) for word in winner]
    opens_sentence = not start or ends_sentence(first[start - 1].text)
    if words and start < stop:
        words[-1] = _ending_like(first[stop - 1], words[-1])
        if opens_sentence and first[start].text.istitle():
            words[0] = respelled(words[0], capitalised(words[0].text))
    elif start < stop and not opens_sentence and ends_sentence(first[stop - 1].text):
        replacements[start - 1][-1] = _ending_like(first[stop - 1], replacements[start - 1][-1])
    replacements[start:stop] = [[] for _ in range(start, stop)]
    if start < stop or not start:
        replacements[start][:0] = words
    else:
        replacements[start - 1] += words
    return words


def _between(word: TokenWord, earliest: float, latest: float) -> TokenWord:
    start, end = (min(max(seconds, earliest), max(earliest, latest)) for seconds in word.times or (earliest, earliest))
    return replace(word, times=(start, end))


def _ending_like(source: TokenWord, word: TokenWord) -> TokenWord:
    return respelled(word, word.text[: spoken_part(word.text).stop] + source.text[spoken_part(source.text).stop :])
