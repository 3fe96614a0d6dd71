"""Keep decoded audio on the clock that a player shows.

Time is counted in samples. Timestamps only correct the count when they disagree with it by a lot and for a while, so
jitter and the odd corrupt timestamp change nothing.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import av

from asr.audio.frames import Damage, decode
from asr.audio.media import MediaFile
from asr.core.results import Notice

MERGE_SECONDS = 1.0  # faults this close together get one warning
MAX_RANGES_PER_CODE = 20

JITTER_SECONDS = 0.1
START_JITTER_SECONDS = 0.02  # codec delays make a track seem to start this late
CONFIRM_SECONDS = 2.0  # how long timestamps must keep disagreeing to be believed
CONFIRM_MAX_FRAMES = 1000
RESTART_SECONDS = 1.0  # timestamps that fall this far behind have started again, as in joined files
DROP_INTERVAL_SECONDS = 10.0  # a sound card that runs fast is held back by one short frame this often, at most
MAX_DROP_SECONDS = 0.07
REPORTED_GAP_SECONDS = 0.25
MAX_GAP_SECONDS = 3600.0
MAX_FILLED_SECONDS = 6 * 3600.0  # in all, so that a tiny file cannot stand for weeks of silence
CUT_OFF_SECONDS = 0.5  # less than this missing from the stated duration is codec padding

DAMAGED = "the audio is damaged and counts as silence"


class FaultLog:
    """Collects the faults that touch the wanted part of a recording, from `start` to `end` seconds."""

    def __init__(self, start: float = 0.0, end: float = math.inf) -> None:
        self.notices: list[Notice] = []
        self._start, self._end = start, end

    def add(self, code: str, message: str, start: float, end: float) -> None:
        """Note a fault. Those of one code must come in time order."""
        if end < self._start or start >= self._end:
            return
        start, end = round(max(start, self._start), 3), round(min(end, self._end), 3)
        earlier = [index for index, notice in enumerate(self.notices) if notice.code == code]
        if earlier:
            last = self.notices[earlier[-1]]
            if last.message == message and start - (last.end or 0.0) <= MERGE_SECONDS:
                self.notices[earlier[-1]] = replace(last, end=end)
                return
            if len(earlier) == MAX_RANGES_PER_CODE:
                self.notices[earlier[-1]] = replace(last, message=f"in several places, {message}", end=end)
                return
        self.notices.append(Notice(code, message, start, end))

    def add_once(self, code: str, message: str) -> None:
        """Note something that has no one time range."""
        if all(notice.code != code for notice in self.notices):
            self.notices.append(Notice(code, message))


@dataclass(frozen=True)
class Silence:
    until_seconds: float


class Clock:
    """Lays one track's frames end to end, with silence wherever audio is missing."""

    def __init__(self, media: MediaFile, faults: FaultLog, has_sought: bool = False) -> None:
        self._media, self._faults, self._has_sought = media, faults, has_sought
        self._decoded = decode(media)
        self._read_ahead: deque[av.AudioFrame | Damage] = deque()
        self._origin_seconds = media.origin_seconds
        self._seconds = 0.0
        self._filled_seconds = 0.0
        self._next_drop_seconds = 0.0
        self._damage_end_seconds: float | None = None

    def frames(self) -> Iterator[av.AudioFrame | Silence]:
        read_ahead, decoded, has_timestamps = self._read_ahead, self._decoded, self._media.has_timestamps
        if self._has_sought:
            yield self._skipped_part()
        tolerance = START_JITTER_SECONDS
        while (frame := read_ahead.popleft() if read_ahead else next(decoded, None)) is not None:
            if isinstance(frame, Damage):
                yield self._fill(frame.seconds, is_damage=True)
                continue
            duration = frame.samples / frame.sample_rate
            if has_timestamps and abs(lateness := self._lateness(frame, self._seconds)) > tolerance:
                lateness = self._lasting_lateness(lateness, duration)
                if lateness > tolerance:
                    yield self._fill(lateness, is_damage=self._seconds == self._damage_end_seconds)
                elif lateness < -RESTART_SECONDS:
                    self._origin_seconds += lateness
                elif lateness < -JITTER_SECONDS and self._may_drop(duration):
                    self._next_drop_seconds = self._seconds + DROP_INTERVAL_SECONDS
                    continue
            tolerance = JITTER_SECONDS
            self._seconds += duration
            yield frame
        self._check_ending()

    def _skipped_part(self) -> Silence:
        """Set the clock by the first frame after a seek, and return silence in place of all that came before."""
        for frame in self._decoded:
            if not isinstance(frame, Damage):
                self._read_ahead.append(frame)
                self._seconds = self._lateness(frame, 0.0)
                break
        return Silence(self._seconds)

    def _lateness(self, frame: av.AudioFrame, counted_seconds: float) -> float:
        stamp = frame.time
        return 0.0 if stamp is None else stamp - self._origin_seconds - counted_seconds

    def _lasting_lateness(self, lateness: float, duration: float) -> float:
        """Return the part of a frame's lateness, or earliness, that the frames after it share."""
        if -RESTART_SECONDS <= lateness < 0 and not self._may_drop(duration):
            return 0.0  # nothing would be done about it, so spare the look ahead
        ahead_seconds = duration
        for index in range(CONFIRM_MAX_FRAMES):
            if index == len(self._read_ahead):
                if (decoded := next(self._decoded, None)) is None:
                    break
                self._read_ahead.append(decoded)
            frame = self._read_ahead[index]
            if isinstance(frame, Damage):
                ahead_seconds += frame.seconds
                continue
            other = self._lateness(frame, self._seconds + ahead_seconds)
            if other * lateness <= 0:
                return 0.0
            lateness = min(lateness, other, key=abs)
            ahead_seconds += frame.samples / frame.sample_rate
            if ahead_seconds >= CONFIRM_SECONDS:
                break
        return lateness

    def _may_drop(self, duration: float) -> bool:
        return duration <= MAX_DROP_SECONDS and self._seconds >= self._next_drop_seconds

    def _fill(self, seconds: float, *, is_damage: bool) -> Silence:
        start = self._seconds
        if seconds > min(MAX_GAP_SECONDS, MAX_FILLED_SECONDS - self._filled_seconds):
            self._origin_seconds += seconds
            message = f"the timestamps jump by {seconds:.0f} s, too far to fill; later times leave the jump out"
            self._faults.add("clock_jump", message, start, start)
            return Silence(start)
        self._seconds += seconds
        self._filled_seconds += seconds
        if is_damage:
            self._damage_end_seconds = self._seconds
            self._faults.add("damaged_audio", DAMAGED, start, self._seconds)
        elif start > 0 and seconds >= REPORTED_GAP_SECONDS:  # a track may start late without fault
            self._faults.add("gap", "the audio is missing and counts as silence", start, self._seconds)
        return Silence(self._seconds)

    def _check_ending(self) -> None:
        stated = self._media.stated_seconds
        skipped = self._origin_seconds - self._media.origin_seconds
        if stated is not None and (missing := stated - skipped - self._seconds) > CUT_OFF_SECONDS:
            message = "the audio ends before its header says it should"
            self._faults.add("cut_off", message, self._seconds, self._seconds + missing)
        elif self._media.ends_abruptly():
            self._faults.add("cut_off", "the file is cut off here", self._seconds, self._seconds)
