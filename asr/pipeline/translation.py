"""Translating with a model that gives no times: each sentence takes those of the sentence that was spoken."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from asr.audio.window import Window, frames
from asr.contract.family import Instruction
from asr.core.errors import OptionError
from asr.core.results import Notice
from asr.engine.requests import Priority
from asr.pipeline.diagnosis import Diagnosis
from asr.pipeline.fallback import WindowDecoder
from asr.pipeline.segments import Draft, draft_segments
from asr.text.sentences import ends_sentence

MOST_LENGTH_RATIO = 2.0  # between a sentence and its translation, in characters
LENGTH_SLACK = 15  # characters, since short sentences vary most
CUT_SEARCH_FRAMES = frames(0.15)

_ORDINAL = re.compile(r"\W*\d{1,2}\.")  # as most European languages write one

Decoded = tuple[list[Diagnosis], list[Draft]]


async def translate(decoder: WindowDecoder, instruction: Instruction, is_first: bool) -> Decoded:
    """Return a window's translated parts and sentences.

    The window is translated whole, for the context. If that leaves out or merges sentences, each is translated alone.
    """
    language, target = instruction.language, instruction.to_language
    assert target
    if language == target or not decoder.plan.model.capabilities.can_translate(language, target):
        return await _leave_untranslated(decoder, instruction, is_first)
    spoken_parts, spoken = await _decode(decoder, replace(instruction, to_language=None))
    if not spoken:
        return spoken_parts, spoken
    sources = _sentences(spoken)
    parts, drafts = await _decode(decoder, instruction)
    sentences = _sentences(drafts)
    if len(sources) == 1:
        return parts, _timed_by(sources[0], drafts)
    if len(sentences) == len(sources) and all(map(_may_translate, sentences, sources)):
        return parts, [draft for pair in zip(sources, sentences, strict=True) for draft in _timed_by(*pair)]

    decoders = [WindowDecoder(decoder.plan, piece, decoder.priority) for piece in _pieces(decoder.window, sources)]
    parts, drafts = [], []
    translated = await asyncio.gather(*(_decode(each, instruction) for each in decoders))
    for source, each, (own_parts, own_drafts) in zip(sources, decoders, translated, strict=True):
        parts += own_parts
        drafts += _timed_by(source, own_drafts)
        each.close()
    return parts, drafts


async def _leave_untranslated(decoder: WindowDecoder, instruction: Instruction, is_first: bool) -> Decoded:
    """Transcribe a window that needs no translation, or can have none.

    A recording that opens with the latter is refused. A later passage gets a warning, and so does any of live audio.
    """
    parts, drafts = await _decode(decoder, replace(instruction, to_language=None))
    try:
        if drafts:  # the language of a noise means nothing
            decoder.plan.check_translation(instruction.language)
    except OptionError as error:
        if is_first and decoder.priority is not Priority.LIVE:
            raise
        decoder.plan.warn_of(Notice("untranslated", str(error), decoder.window.start, decoder.window.end))
    return parts, drafts


async def _decode(decoder: WindowDecoder, instruction: Instruction) -> Decoded:
    parts = await decoder.decode(instruction)
    return parts, [draft for part in parts for draft in _joined_at_ordinals(await draft_segments(decoder.plan, part))]


def _joined_at_ordinals(drafts: Sequence[Draft]) -> list[Draft]:
    """Mend the cut in "am 10. Mai". If a sentence did end there, two are only translated and timed as one."""
    joined = list(drafts[:1])
    for draft in drafts[1:]:
        if _ORDINAL.fullmatch(joined[-1].words[-1].text):
            joined[-1] = replace(joined[-1], words=joined[-1].words + draft.words, end=draft.end)
        else:
            joined.append(draft)
    return joined


def _sentences(drafts: Sequence[Draft]) -> list[list[Draft]]:
    """Group drafts that only a pause has parted."""
    sentences = [[draft] for draft in drafts[:1]]
    for earlier, draft in pairwise(drafts):
        if ends_sentence(earlier.words[-1].text, draft.words[0].text):
            sentences.append([])
        sentences[-1].append(draft)
    return sentences


def _may_translate(sentence: Sequence[Draft], source: Sequence[Draft]) -> bool:
    shorter, longer = sorted(sum(_lengths(each)) for each in (sentence, source))
    return longer <= MOST_LENGTH_RATIO * shorter + LENGTH_SLACK


def _lengths(drafts: Sequence[Draft]) -> list[int]:
    return [len(word.text) for draft in drafts for word in draft.words]


def _pieces(window: Window, sentences: Sequence[Sequence[Draft]]) -> list[Window]:
    """Cut the window between its sentences."""
    cuts = [0]
    for count_left, (earlier, later) in zip(range(len(sentences) - 1, 0, -1), pairwise(sentences), strict=True):
        cut = window.pause_near((earlier[-1].end + later[0].start) / 2 - window.start, CUT_SEARCH_FRAMES)
        cuts.append(min(max(cut, cuts[-1] + 1), len(window.voice) - count_left))
    return window.split(cuts[1:])


def _timed_by(source: Sequence[Draft], drafts: Sequence[Draft]) -> list[Draft]:
    """Share the time of a spoken sentence among the words of its translation, by their length."""
    edges = np.cumsum([0, *_lengths(drafts)])
    times = pairwise(np.interp(edges, (0, edges[-1]), (source[0].start, source[-1].end)).tolist())
    for draft in drafts:
        for word in draft.words:
            word.times = next(times)
    return [draft.as_its_words() for draft in drafts]
