"""Deciding what a saved transcript says, once a person has edited it.

The file holds its text three times: at the top, in each segment, and in each segment's words. A checksum beside a text
shows whether that copy was edited. Files of the first release and of openai-whisper have none.
"""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from asr.core.errors import InputError
from asr.core.results import Segment
from asr.formats.edits import fit_text_to_words, fit_words_to_text, spelling, with_leading_space
from asr.formats.lines import one_line, without_blanks

log = logging.getLogger("sayso")

_QUOTED_CHARACTERS = 30  # on each side of a difference


class SavedText(NamedTuple):
    """A text as it is in the file now, and the checksum that was saved with it."""

    text: str
    checksum: str | None

    @property
    def is_original(self) -> bool:
        return self.checksum == checksum_of(self.text)

    @property
    def is_edited(self) -> bool:
        return self.checksum is not None and not self.is_original


def checksum_of(text: str) -> str:
    return f"{zlib.crc32(one_line(text).encode()):08x}"


def reconcile(
    top: SavedText | None, segments: Sequence[Segment], checksums: Sequence[str | None], name: str
) -> tuple[Segment, ...]:
    """Return the segments with every correction applied, or raise an InputError that names a disagreement."""
    all_text = without_blanks("".join(segment.text for segment in segments))
    all_words = without_blanks("".join(spelling(segment.words) or segment.text for segment in segments))
    top_has_all_text = top is not None and without_blanks(top.text) == all_text
    # Without checksums, text that differs from the words alone may have been edited in either.
    is_ambiguous = top_has_all_text and all_words != all_text

    result: list[Segment] = []
    for index, (segment, checksum) in enumerate(zip(segments, checksums, strict=True)):
        saved = SavedText(segment.text, checksum)
        # whisperX saves no top text, and no space before a segment.
        if result and (saved.is_edited or (top is None and checksum is None)):
            segment = replace(segment, text=with_leading_space(segment.text, result[-1].text))
        result.append(_reconcile_words(_with_one_speaker(segment), saved, is_ambiguous, f"segments[{index}]"))

    if top is not None and not top.is_original and not top_has_all_text:
        _check_top_text(top, result, words_match_text=all_words == all_text, name=name)
    return tuple(result)


def _reconcile_words(segment: Segment, saved: SavedText, is_ambiguous: bool, place: str) -> Segment:
    spelled = spelling(segment.words)
    if not segment.words or without_blanks(spelled) == without_blanks(segment.text):
        return fit_words_to_text(segment)  # at most their spaces differ
    if saved.is_original:
        return fit_text_to_words(segment)
    words_are_edited_too = saved.is_edited and SavedText(spelled, saved.checksum).is_edited
    if words_are_edited_too or (is_ambiguous and saved.checksum is None):
        difference = _difference(segment.text, spelled, "its words have")
        raise InputError(f"{place}.text has {difference}; make them agree, or delete that segment's words")
    return fit_words_to_text(segment)


def _with_one_speaker(segment: Segment) -> Segment:
    """Give the words their segment's speaker, if that was renamed."""
    speakers = {word.speaker for word in segment.words} - {None}
    if segment.speaker is None or len(speakers) != 1 or segment.speaker in speakers:
        return segment
    return replace(segment, words=tuple(replace(word, speaker=segment.speaker) for word in segment.words))


def _check_top_text(top: SavedText, segments: Sequence[Segment], words_match_text: bool, name: str) -> None:
    """Refuse a correction that was made only in the top text, which has no times."""
    text = "".join(segment.text for segment in segments)
    if without_blanks(top.text) == without_blanks(text):
        return
    disagreement = f"the top text has {_difference(top.text, text, 'the segments have')}"
    words_confirm_segments = words_match_text and any(segment.words for segment in segments)
    if top.is_edited or words_confirm_segments:
        raise InputError(f"{disagreement}; make the correction in the segment, or delete the top text")
    if words_match_text:  # there are none, so nothing shows which was edited
        log.warning("warning: %s: %s; the segments are used", name, disagreement)


def _difference(one: str, other: str, other_has: str) -> str:
    """Quote both texts around the first place at which they differ."""
    one, other = one_line(one), one_line(other)
    place = sum(takewhile(bool, map(str.__eq__, one, other)))
    around = slice(max(0, place - _QUOTED_CHARACTERS), place + _QUOTED_CHARACTERS)
    return f"{one[around]!r} where {other_has} {other[around]!r}"
