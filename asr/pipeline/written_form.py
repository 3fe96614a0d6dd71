"""Text that reads alike whichever model wrote it: without fillers, and with numbers in figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from asr.pipeline.plan import Plan
from asr.pipeline.segments import Draft
from asr.pipeline.words import TokenWord, merged, respelled
from asr.text.figures import in_figures
from asr.text.fillers import without_fillers


def in_written_form(plan: Plan, drafts: Sequence[Draft]) -> list[Draft]:
    """Return the drafts rewritten, as far as the options allow. Every word keeps the time in which it was spoken."""
    if plan.options.verbatim or not plan.may_rewrite:
        return list(drafts)
    return [rewritten for draft in drafts for rewritten in _rewritten(plan, draft)]


def _rewritten(plan: Plan, draft: Draft) -> Iterator[Draft]:
    language = draft.attempt.instruction.to_language or draft.attempt.language or ""
    texts = without_fillers([word.text for word in draft.words], language)
    words = [respelled(word, text) for word, text in zip(draft.words, texts, strict=True) if text]
    if plan.options.itn and not draft.attempt.clip.model.capabilities.writes_figures:
        words = _with_figures(words, language)
    if words:
        yield replace(draft, words=words)


def _with_figures(words: list[TokenWord], language: str) -> list[TokenWord]:
    for first, stop, text in reversed(list(in_figures([word.text for word in words], language))):
        words[first:stop] = [respelled(merged(words[first:stop]), text)]
    return words
