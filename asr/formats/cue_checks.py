"""The cues that still break a rule: the speech is too fast for it, or they were given so."""

from collections.abc import Iterator
from itertools import pairwise

from asr.core.results import Notice, Transcript
from asr.formats.breaks import display_width
from asr.formats.cues import cut_cues
from asr.formats.pieces import Cue
from asr.formats.style import Rules, SubtitleStyle, rules_for

_ROUNDING_SECONDS = 0.0011  # times are in whole milliseconds


def check_subtitles(transcript: Transcript, style: SubtitleStyle | None = None) -> dict[int, list[Notice]]:
    """Return the rules that each cue breaks, by its number in the SRT file. Cues that keep them all are left out."""
    style = style or SubtitleStyle()
    rules, cues = rules_for(transcript, style), sorted(cut_cues(transcript, style), key=lambda cue: cue.start_ms)
    notices = (list(_faults(cue, following, rules)) for cue, following in pairwise([*cues, None]) if cue)
    return {number: own for number, own in enumerate(notices, start=1) if own}


def _faults(cue: Cue, following: Cue | None, rules: Rules) -> Iterator[Notice]:
    seconds, times = (cue.end_ms - cue.start_ms) / 1000, (cue.start_ms / 1000, cue.end_ms / 1000)
    if seconds + _ROUNDING_SECONDS < rules.reading_seconds(*cue.size):
        by_words = f"under {rules.seconds_per_word:g} s a word"
        by_characters = f"over {rules.max_cps:g} characters a second"
        yield Notice("cue_too_fast", by_words if rules.seconds_per_word else by_characters, *times)
    if seconds + _ROUNDING_SECONDS < rules.min_cue_seconds:
        yield Notice("cue_too_short", f"shorter than {rules.min_cue_seconds:.2g} s", *times)
    if seconds - _ROUNDING_SECONDS > rules.max_cue_seconds:
        yield Notice("cue_too_long", f"longer than {rules.max_cue_seconds:g} s", *times)
    if following and 0 <= (following.start_ms - cue.end_ms) / 1000 < rules.gap_seconds - _ROUNDING_SECONDS:
        yield Notice("cue_too_close", f"under {rules.min_gap_frames} frames before the next", *times)
    if max(map(display_width, cue.shown_lines)) > rules.max_line_width:
        yield Notice("cue_too_wide", f"wider than {rules.max_line_width} columns", *times)
    if len(cue.lines) > rules.max_line_count:
        yield Notice("cue_too_tall", f"over {rules.max_line_count} lines", *times)
