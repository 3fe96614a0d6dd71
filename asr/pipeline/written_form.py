"""Text that reads alike whichever model wrote it: without fillers, and with numbers in figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from asr.pipeline.plan import Plan
from asr.pipeline.segments import Draft
from asr.pipeline.words import merged, respelled
from asr.text.figures import in_figures
from asr.text.fillers import without_fillers


def in_written_form(plan: Plan, drafts: Sequence[Draft]) -> list[Draft]:
    """Return the drafts rewritten, as far as the options allow. Every word keeps the time in which it was spoken."""
    if plan.options.verbatim or not plan.may_rewrite:
        return list(drafts)
    drafts = [kept for draft in drafts if (kept := _without_fillers(draft)).words]
    if not plan.options.itn:
        return drafts
    return [
        draft
        for (language, has_figures), alike in groupby(drafts, _language_and_figures)
        for draft in (alike if has_figures else _with_figures(list(alike), language))
    ]


def _language_and_figures(draft: Draft) -> tuple[str, bool]:
    """Return the language of its text, and whether its model writes figures itself."""
    attempt = draft.attempt
    return attempt.instruction.to_language or attempt.language or "", attempt.clip.model.capabilities.writes_figures


def _without_fillers(draft: Draft) -> Draft:
    language, _ = _language_and_figures(draft)
    texts = without_fillers([word.text for word in draft.words], language)
    return replace(draft, words=[respelled(word, text) for word, text in zip(draft.words, texts, strict=True) if text])


def _with_figures(drafts: Sequence[Draft], language: str) -> Iterator[Draft]:
    """Read the drafts as one text. A number that a pause has split between two stays in words, and is not two."""
    figures = list(in_figures([word.text for draft in drafts for word in draft.words], language))
    offset = 0
    for draft in drafts:
        words = list(draft.words)
        for first, stop, text in reversed(figures):
            if offset <= first and stop <= offset + len(draft.words):
                own = slice(first - offset, stop - offset)
                words[own] = [respelled(merged(words[own]), text)]
        offset += len(draft.words)
        yield replace(draft, words=words)
