"""When cues show: long enough to be read and a little apart, as far as the speech allows, and on the video's frames."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from asr.formats.pieces import Cue
from asr.formats.style import Rules, exact_rate

LINGER_SECONDS = 1.0  # after the cue's last word
_COMFORT = 1.2  # where a pause follows, a cue gets this much more than the least time to read it
_SLIGHT_OVERLAP_SECONDS = 0.2  # within the error of word times, so it is not two people who speak at once


@dataclass(eq=False)
class _Slot:
    """A cue's times, in ticks: frames if there is a frame rate, or else milliseconds."""

    start: int
    end: int
    needed: int  # to be read
    is_fixed: bool
    earliest_start: int
    latest_start: int
    earliest_end: int
    latest_end: int
    # Those that it must keep apart from: its speaker's cues beside it, and the nearest of anyone who does not overlap.
    followers: set["_Slot"] = field(default_factory=set)
    leaders: set["_Slot"] = field(default_factory=set)

    @property
    def lack(self) -> int:
        return 0 if self.is_fixed else max(0, self.needed - (self.end - self.start))

    @property
    def spare(self) -> int:
        return 0 if self.is_fixed else max(0, self.end - self.start - self.needed)


def time_cues(cues: Sequence[Cue], rules: Rules, duration: float) -> None:
    """Change the times of cues, which are in order, from those of their speech to those on the screen."""
    rate = float(exact_rate(rules.frame_rate)) if rules.frame_rate else 1000.0  # ticks a second
    gap, shift = round(rules.gap_seconds * rate), int(rules.max_shift_seconds * rate)
    slots = [_slot(cue, rules, rate, shift) for cue in cues]
    _find_followers(slots, cues, gap, round(_SLIGHT_OVERLAP_SECONDS * rate))
    for slot in (slot for slot in slots if not slot.is_fixed):
        wanted = slot.start + min(int(slot.needed * _COMFORT), int(rules.max_cue_seconds * rate))
        slot.end = max(slot.end, min(wanted, slot.latest_end, int(duration * rate)))
        slot.end = max(slot.start + 1, min([slot.end, *(each.start - gap for each in slot.followers)]))
    _share_time(slots, gap)
    for cue, slot in zip(cues, slots, strict=True):
        cue.start_ms, cue.end_ms = round(slot.start * 1000 / rate), round(slot.end * 1000 / rate)


def _slot(cue: Cue, rules: Rules, rate: float, shift: int) -> _Slot:
    start, longest = round(cue.start_ms * rate / 1000), int(rules.max_cue_seconds * rate)
    end = max(start + 1, round(cue.end_ms * rate / 1000))
    end = end if cue.kept else min(end, start + longest)  # one word alone may last longer
    needed = math.ceil(round(max(rules.min_cue_seconds, rules.reading_seconds(*cue.size)) * rate, 6))
    is_fixed = bool(cue.kept and cue.kept.is_timed)
    # A single quick word may need more of the pause before it, to be seen at all.
    least = math.ceil((rules.min_cue_seconds + rules.gap_seconds) * rate)
    earliest_start = min(start - shift, end - least) if shift else start
    limits = earliest_start, start + shift, end - shift, end + int(LINGER_SECONDS * rate)
    return _Slot(start, end, min(needed, longest), is_fixed, *limits)


def _find_followers(slots: Sequence[_Slot], cues: Sequence[Cue], gap: int, slight_overlap: int) -> None:
    """Link each slot with its followers, which start later if there is not even room for the gap."""
    starts, latest = [slot.start for slot in slots], dict[str, _Slot]()
    for index, (slot, cue) in enumerate(zip(slots, cues, strict=True)):
        following = bisect_left(starts, slot.end - slight_overlap, index + 1)
        for follower in slots[following : following + 1]:
            follower.leaders.add(slot)
        if not cue.look:  # one that was read may be a sign, which is shown beside the speech
            speaker = cue.lines[0][0].speaker
            slot.leaders |= {latest[speaker]} if speaker in latest else set()
            latest[speaker] = slot
        for leader in slot.leaders:
            leader.followers.add(slot)
            slot.start = slot.start if slot.is_fixed else max(slot.start, leader.start + 1 + gap)
        slot.end = max(slot.end, slot.start + 1)


def _share_time(slots: Sequence[_Slot], gap: int) -> None:
    """Let hurried cues start sooner and end later: into a pause, or into time that a neighbour can spare."""
    for before, slot in pairwise(slots):  # they stay in order
        before.latest_start = min(before.latest_start, slot.start)
    earlier_start = 0
    for slot in slots:
        if slot.lack:
            limits = [max(each.end - each.spare, min(each.end, each.earliest_end)) + gap for each in slot.leaders]
            slot.start = min(slot.start, max(slot.start - slot.lack, slot.earliest_start, earlier_start, *limits))
            for leader in (each for each in slot.leaders if each.spare):
                leader.end = min(leader.end, slot.start - gap)
        if slot.lack and slot.followers:
            limits = [min(each.start + each.spare, max(each.start, each.latest_start)) - gap for each in slot.followers]
            slot.end = max(slot.end, min(slot.end + slot.lack, slot.latest_end, *limits))
            for follower in (each for each in slot.followers if each.spare):
                follower.start = max(follower.start, slot.end + gap)
        earlier_start = slot.start
